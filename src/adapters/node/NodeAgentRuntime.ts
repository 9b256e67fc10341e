import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import * as Record from "effect/Record";
import { AgentRuntime } from "../../ports/AgentRuntime.ts";
import { type HostRuntime, nodeRuntime } from "./runtime.ts";
import { supervise } from "./supervise.ts";
import type { Watchdog } from "./watchdog.ts";

const lacks = (program: string, path: string | undefined): boolean =>
  path?.split(delimiter).every((directory) => isAbsolute(directory) && !existsSync(join(directory, program))) ?? false;

/** The `AgentRuntime` port over a plain runtime, with supervision on top. */
export const make = (runtime: HostRuntime, watchdog: Watchdog): AgentRuntime["Service"] =>
  AgentRuntime.of({
    env: Effect.sync(() => Record.filter(process.env, Predicate.isString)),
    spawn: (command) => supervise(runtime, watchdog, command),
    // An application's own `spawn` may start programs elsewhere, and Windows has more ways to find one.
    lacks: runtime.spawn === nodeRuntime.spawn && process.platform !== "win32" ? lacks : undefined,
    glob: (pattern, options) => Effect.promise((signal) => runtime.glob(pattern, { ...options, signal })),
  });
