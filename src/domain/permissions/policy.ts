// What the path policy of every workspace has in common.
import * as Effect from "effect/Effect";
import { InvalidOptionsError, PathDeniedError } from "../errors.ts";
import { accessTo, isWithinRoots, type PathAccess } from "./paths.ts";
import { isReadOnly, type Profile } from "./profile.ts";
import type { AccessPolicy, SandboxOptions } from "./sandbox.ts";

/** What agents load from a project: settings, allow rules, hooks, plugins and MCP servers. */
export const AGENT_CONFIGURATION: ReadonlyArray<string> = [
  ".agents",
  ".claude",
  ".codex",
  ".gemini",
  ".mcp.json",
  ".opencode",
  ".pi",
  ".qwen",
  "opencode.json",
  "opencode.jsonc",
];

/** Fails if `sandbox` opens places for writing under a profile that writes nothing. */
export const checkWritable = (
  profile: Profile,
  sandbox: SandboxOptions = {},
): Effect.Effect<void, InvalidOptionsError> =>
  isReadOnly(profile) && (sandbox.writable?.length ?? 0) > 0
    ? new InvalidOptionsError({
        message: `The "${profile}" profile writes nothing, so it takes no sandbox.writable. Remove it, or use "ask" or "full".`,
      })
    : Effect.void;

const refusal = (policy: AccessPolicy, access: Exclude<PathAccess, "writable">): string => {
  switch (access) {
    case "hidden":
      return "is hidden from this session";
    case "private":
      return `is in a part of the host that this session cannot see. Use a path in ${policy.workdir}`;
    case "protected":
      return "is protected: it can be read but not changed";
    case "readable":
      return policy.writable.length === 0
        ? "cannot be changed: this session is read-only"
        : `is outside the places that this session may change: ${policy.writable.join(", ")}`;
  }
};

/** Holds `path`, which is where `given` really leads, to the policy. */
export const permit = (
  policy: AccessPolicy,
  { given, path }: { readonly given: string; readonly path: string },
  wanted: "read" | "write",
): Effect.Effect<{ readonly path: string; readonly inside: boolean }, PathDeniedError> => {
  const access = accessTo(policy, path);
  return access === "writable" || (wanted === "read" && (access === "readable" || access === "protected"))
    ? Effect.succeed({ path, inside: isWithinRoots(path, [policy.workdir]) })
    : new PathDeniedError({ message: `${given} ${refusal(policy, access)}.`, detail: access, path: given });
};
