import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import { Path } from "effect/Path";
import * as Schema from "effect/Schema";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import type { AccessPolicy } from "../../../domain/permissions/sandbox.ts";
import { AgentRuntime, type ExitStatus } from "../../../ports/AgentRuntime.ts";
import { Sandbox } from "../../../ports/Sandbox.ts";
import type { Confine } from "./confinement.ts";
import { authorize, method, type Permissions } from "./method.ts";
import { makeOutputTail, type OutputTail } from "./outputTail.ts";
import { requestFailed, resourceNotFound, type RpcError } from "./rpcError.ts";
import { commandLine, TerminalRequest, toCommand } from "./terminalCommand.ts";

const MAX_TERMINALS = 32;
const MAX_OUTPUT_BYTES = 2 ** 20;

/** How terminals run. */
export interface TerminalOptions extends Permissions {
  readonly policy: AccessPolicy;
  readonly sandboxed: boolean;
  /** The environment of every command. It leaves out the agent's credentials. */
  readonly env: Readonly<Record<string, string>>;
}

interface Terminal {
  readonly command: string;
  readonly output: OutputTail;
  /** Done once the process has exited and all of its output is in. */
  readonly ended: Deferred.Deferred<ExitStatus>;
  readonly kill: Effect.Effect<void>;
  readonly scope: Scope.Closeable;
}

const TerminalId = Schema.Struct({ terminalId: Schema.String });

const exitStatus = ({ ended }: Terminal) =>
  Effect.map(Deferred.await(ended), ({ code, signal }) => ({ exitCode: code, signal }));

/** The `terminal/*` methods. Whatever they start ends with the scope. */
export const makeTerminalMethods = Effect.fnUntraced(function* (confine: Confine, options: TerminalOptions) {
  const { policy, sandboxed, env } = options;
  const runtime = yield* AgentRuntime;
  const sandbox = yield* Sandbox;
  const windows = (yield* Path).sep === "\\";
  const owner = yield* Scope.fork(yield* Effect.scope, "parallel");
  const terminals = new Map<string, Terminal>();
  let starting = 0;
  let lastId = 0;
  let sweeps = 0;

  const checkRoom = Effect.suspend(() =>
    terminals.size + starting < MAX_TERMINALS
      ? Effect.void
      : Effect.fail(requestFailed(`${MAX_TERMINALS} terminals are open. Release one first.`)),
  );

  const launch = Effect.fnUntraced(function* (request: TerminalRequest, cwd: string) {
    const command = toCommand(request, { cwd, env, sandboxed, windows });
    const child = yield* runtime.spawn(sandboxed ? yield* sandbox.wrap(command, policy) : command);
    // ACP has no way to type into a terminal, so a program that reads would wait for ever.
    child.closeInput();
    const output = makeOutputTail(Math.min(request.outputByteLimit ?? Infinity, MAX_OUTPUT_BYTES));
    const drained = Effect.forEach(
      [child.stdout, child.stderr],
      (stream) => Stream.runForEach(Stream.decodeText(stream), (chunk) => Effect.sync(() => output.append(chunk))),
      { concurrency: "unbounded", discard: true },
    );
    const ended = yield* Deferred.make<ExitStatus>();
    yield* Effect.forkScoped(Deferred.into(Effect.andThen(drained, child.exit), ended), { startImmediately: true });
    const kill = Effect.andThen(child.kill, Effect.asVoid(Deferred.await(ended)));
    // Before the reader is stopped, so that whoever waits for the exit learns of it.
    yield* Effect.addFinalizer(() => kill);
    return { command: commandLine(request), output, ended, kill };
  });

  const start = Effect.fnUntraced(function* (request: TerminalRequest, cwd: string, sweepsBefore: number) {
    if (sweeps !== sweepsBefore) return yield* requestFailed("The command was cancelled before it started.");
    yield* checkRoom;
    starting++;
    const scope = yield* Scope.fork(owner);
    const terminal = yield* launch(request, cwd).pipe(
      Scope.provide(scope),
      Effect.mapError(({ message }) => requestFailed(message)),
      Effect.onError(() => Scope.close(scope, Exit.void)),
      Effect.ensuring(Effect.sync(() => starting--)),
    );
    const terminalId = `terminal-${++lastId}`;
    terminals.set(terminalId, { ...terminal, scope });
    // `killAll` could not see a command that was still starting.
    if (sweeps !== sweepsBefore) yield* terminal.kill;
    return { terminalId };
  }, Effect.uninterruptible);

  const admitCreate = Effect.fnUntraced(function* (request: TerminalRequest) {
    const sweepsBefore = sweeps;
    const locate = confine(request.cwd ?? policy.workdir, "read");
    const cwd = yield* locate;
    yield* checkRoom;
    const command = commandLine(request);
    // The agent's own permission request names a command, but neither its variables nor another directory.
    const plain = !request.env?.length && cwd === policy.workdir;
    if (!(plain && options.covers({ kind: "execute", command }))) {
      yield* authorize(options, {
        name: "terminal/create",
        kind: "execute",
        title: command,
        rawInput: { command: request.command, args: request.args ?? [], env: request.env ?? [], cwd },
        command,
        paths: [cwd],
      });
      if ((yield* locate) !== cwd) return yield* requestFailed(`${cwd} moved while the command awaited approval.`);
    }
    return start(request, cwd, sweepsBefore);
  });

  const onTerminal = (work: (terminal: Terminal, id: string) => Effect.Effect<unknown, RpcError>) =>
    method(TerminalId, ({ terminalId }) => {
      const terminal = terminals.get(terminalId);
      return terminal === undefined
        ? { subject: {}, admit: Effect.fail(resourceNotFound(terminalId)) }
        : { subject: { command: terminal.command }, admit: Effect.succeed(work(terminal, terminalId)) };
    });

  return {
    create: method(TerminalRequest, (request) => ({
      subject: { command: commandLine(request), path: request.cwd ?? policy.workdir },
      admit: admitCreate(request),
    })),
    output: onTerminal(
      Effect.fnUntraced(function* (terminal) {
        const status = (yield* Deferred.isDone(terminal.ended)) ? { exitStatus: yield* exitStatus(terminal) } : {};
        return { ...terminal.output.read(), ...status };
      }),
    ),
    waitForExit: onTerminal(exitStatus),
    kill: onTerminal((terminal) => Effect.as(terminal.kill, {})),
    release: onTerminal(
      Effect.fnUntraced(function* (terminal, id) {
        yield* Scope.close(terminal.scope, Exit.void);
        terminals.delete(id);
        return {};
      }, Effect.uninterruptible),
    ),
    /** Kills every command. The terminals stay, so that the agent can still read and release them. */
    killAll: Effect.suspend(() => {
      sweeps++;
      return Effect.forEach([...terminals.values()], ({ kill }) => kill, { concurrency: "unbounded", discard: true });
    }),
  };
});
