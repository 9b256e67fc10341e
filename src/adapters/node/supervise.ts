import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import type * as Scope from "effect/Scope";
import { messageOf, SpawnError } from "../../domain/errors.ts";
import { WRAPPER_VARIABLE } from "../../domain/processes.ts";
import type { Command, ExitStatus, Process } from "../../ports/AgentRuntime.ts";
import { readOutput } from "./output.ts";
import { type Entry, processTable as table } from "./processTable.ts";
import {
  type Claim,
  exactly,
  KILL_WAIT_MS,
  killMembers,
  membersOf,
  pause,
  signal,
  TREE_VARIABLE,
} from "./processTree.ts";
import type { HostProcess, HostRuntime } from "./runtime.ts";
import type { Watchdog } from "./watchdog.ts";

const windows = process.platform === "win32";

const spawnError = ({ command, cwd }: Command, cause: unknown) => {
  const code = Predicate.hasProperty(cause, "code") && Predicate.isString(cause.code) ? cause.code : undefined;
  const reasons: Record<string, string> = {
    // The system reports a missing directory as it does a missing program.
    ENOENT: existsSync(cwd)
      ? "it was not found. Install it, or give its full path"
      : `the directory ${cwd} does not exist`,
    EACCES: "permission was denied. Check that it is an executable file",
    E2BIG: "its arguments and environment are too long. Pass long text in a file",
    // Node's own message quotes the value, which may be a secret.
    ERR_INVALID_ARG_VALUE: "its name is empty, or an argument or variable holds a NUL character",
  };
  const reason = reasons[code ?? ""] ?? messageOf(cause);
  return new SpawnError({ message: `Could not start ${command}: ${reason}.`, detail: code, command });
};

const taskkill = (pid: number) =>
  Effect.callback<void>((resume) => {
    const program = join(process.env.SystemRoot ?? "C:\\Windows", "System32", "taskkill.exe");
    execFile(program, ["/pid", String(pid), "/t", "/f"], { windowsHide: true }, () => resume(Effect.void));
  });

/** The program that a sandbox confines: the oldest member that is not one of the sandbox's own processes. */
const confinedProgram = (members: ReadonlyArray<Entry>) =>
  members.find(({ pid }) => {
    const environment = table.environment(pid);
    return environment && !`\0${environment}`.includes(`\0${WRAPPER_VARIABLE}=`);
  });

/** Takes charge of a child in the tick that started it, before any of its events can fire. */
const adopt = (child: HostProcess, pid: number, command: Command, marker: string, watchdog: Watchdog) => {
  const exit = Deferred.makeUnsafe<ExitStatus>();
  const stdout = readOutput(child.stdout);
  const stderr = readOutput(child.stderr);
  child.stdin?.on("error", () => {});

  // A custom runtime may report a pid from another machine. Only our own child's is trusted as a number.
  const seen = table.get(pid);
  const root = seen?.parentPid === process.pid ? seen : undefined;
  const unwatch = root && watchdog.watch(pid);
  const since = root?.started ?? 0;
  let until = Infinity;
  const claim: Claim = (entry) =>
    entry.started >= since &&
    // After the exit the pid may come to lead a stranger's session, but not one with a member as old as this.
    ((root !== undefined && (exactly(root)(entry) || (entry.leader === pid && entry.started <= until))) ||
      table.environment(entry.pid)?.includes(marker));

  const running = () => !Deferred.isDoneUnsafe(exit);
  const exited = (code: number | null, signal: string | null) => {
    until = Math.min(until, table.now());
    unwatch?.();
    stdout.drain();
    stderr.drain();
    Deferred.doneUnsafe(exit, Effect.succeed({ code, signal }));
  };
  child.on("exit", exited);
  // On Windows cross-spawn reports a program that cmd.exe could not find in place of the exit.
  child.on("error", (error) => "code" in error && error.code === "ENOENT" && exited(1, null));

  const kill = Effect.gen(function* () {
    if (windows && running()) yield* taskkill(pid);
    yield* killMembers(claim);
    if (!running()) return;
    child.kill("SIGKILL");
    yield* Effect.raceFirst(Deferred.await(exit), pause(KILL_WAIT_MS));
  }).pipe(Effect.uninterruptible);

  const handle: Process = {
    pid,
    write: (data) => {
      if (child.stdin?.writable) child.stdin.write(data);
    },
    closeInput: () => void child.stdin?.end(),
    stdout: stdout.stream,
    stderr: stderr.stream,
    exit: Deferred.await(exit),
    terminate: Effect.suspend(() => {
      if (!running()) return Effect.void;
      // Windows has no polite signal, and cannot find the children of a process that has ended.
      if (windows) return kill;
      const program = WRAPPER_VARIABLE in command.env ? confinedProgram(membersOf(claim)) : undefined;
      if (program === undefined) child.kill("SIGTERM");
      else signal(program, "SIGTERM");
      return Effect.void;
    }),
    kill,
    descendants: Effect.sync(() =>
      membersOf(claim)
        .filter((entry) => entry.pid !== pid)
        .map((entry) => ({
          pid: entry.pid,
          parentPid: entry.parentPid,
          argv: table.argv(entry.pid),
          kill: Effect.uninterruptible(killMembers(exactly(entry))),
        })),
    ),
  };

  const release = Effect.gen(function* () {
    yield* kill;
    child.stdin?.destroy();
    yield* stdout.close;
    yield* stderr.close;
  });
  return { handle, release };
};

/** Starts a program through `runtime`, so that its whole tree dies with the scope and with the host. */
export const supervise = (
  runtime: HostRuntime,
  watchdog: Watchdog,
  command: Command,
): Effect.Effect<Process, SpawnError, Scope.Scope> => {
  const start = Effect.callback<ReturnType<typeof adopt>, SpawnError>((resume) => {
    const fail = (cause: unknown) => resume(Effect.fail(spawnError(command, cause)));
    const marker = `${watchdog.id}.${randomUUID()}`;
    // A host that is itself supervised hands its markers on, so that the outer host finds these processes too.
    const markers = `${process.env[TREE_VARIABLE] ?? ""} ${marker}`.trim();
    try {
      watchdog.arm();
      const child = runtime.spawn(command.command, command.args, {
        cwd: command.cwd,
        env: { ...command.env, [TREE_VARIABLE]: markers },
        stdio: "pipe",
        detached: !windows,
        windowsHide: true,
      });
      if (child.pid === undefined) child.on("error", fail);
      else resume(Effect.succeed(adopt(child, child.pid, command, marker, watchdog)));
    } catch (cause) {
      fail(cause);
    }
  });
  return Effect.map(
    Effect.acquireRelease(start, ({ release }) => release),
    ({ handle }) => handle,
  );
};
