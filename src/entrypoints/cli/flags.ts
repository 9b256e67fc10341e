import type * as Command from "effect/cli/Command";
import * as Flag from "effect/cli/Flag";
import { Profile } from "../../domain/permissions/profile.ts";

/** A flag with a value, which is `undefined` when the flag is left out. */
export const option = <A>(flag: Flag.Flag<A>, metavar: string, description: string): Flag.Flag<A | undefined> =>
  flag.pipe(Flag.withMetavar(metavar), Flag.withDescription(description), Flag.withDefault(undefined));

/** A flag with no value. */
export const toggle = (name: string, description: string): Flag.Flag<boolean> =>
  Flag.Boolean(name).pipe(Flag.withDescription(description), Flag.withoutNegation, Flag.withDefault(false));

const repeated = (name: string, metavar: string, description: string): Flag.Flag<ReadonlyArray<string>> =>
  Flag.String(name).pipe(Flag.withMetavar(metavar), Flag.withDescription(description), Flag.atLeast(0));

export const store = option(
  Flag.String("store"),
  "STORE",
  "Where transcripts are kept: a directory, an SQLite file or a postgres:// URL",
);

export const resume = option(Flag.String("resume"), "ID", "Continue a stored session");

/** The flags of every command that runs an agent. */
export const common = {
  agent: option(
    Flag.String("agent"),
    "NAME",
    "An ACP agent: claude, codex, gemini, opencode, pi, qwen, or the path of a program",
  ),
  model: option(Flag.String("model"), "PROVIDER/MODEL", "A model for the native loop. With --agent, the agent's model"),
  baseUrl: option(Flag.String("base-url"), "URL", "The provider's address, such as http://localhost:8000/v1"),
  profile: Flag.Literals("profile", Profile.literals).pipe(
    Flag.withMetavar("PROFILE"),
    Flag.withDescription("What the agent may do; ask by default"),
    Flag.withDefault("ask"),
  ),
  workdir: option(Flag.String("workdir"), "DIR", "Where the agent works; the current directory by default"),
  store,
  allowUnsandboxed: toggle("allow-unsandboxed", "Run an agent without a sandbox, and native commands where none works"),
  maxCost: option(
    Flag.Finite("max-cost").pipe(
      Flag.filter(
        (dollars) => dollars >= 0,
        () => "an amount that is not negative",
      ),
    ),
    "USD",
    "Stop when the session has spent this much",
  ),
  agentArgs: repeated("agent-arg", "ARG", "An argument for the agent's program; may be repeated"),
  agentEnv: repeated("agent-env", "NAME[=VALUE]", "A variable for the agent, passed on or set; may be repeated"),
};

export type CommonFlags = Command.Command.Config.Infer<typeof common>;

/** The further flags of `serve`. */
export const serving = {
  port: option(Flag.Int("port"), "PORT", "A free one by default"),
  host: option(Flag.String("host"), "HOST", "The address to bind; 127.0.0.1 by default"),
  cluster: toggle("cluster", "Share sessions with the other runners on the same PostgreSQL store"),
  clusterAddress: option(
    Flag.String("cluster-address"),
    "HOST:PORT",
    "Where other runners reach this one; a free port of 127.0.0.1 by default",
  ),
  clusterListen: option(Flag.String("cluster-listen"), "HOST:PORT", "What to bind for them, if not that address"),
};
