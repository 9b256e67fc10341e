import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Option from "effect/Option";
import * as Stream from "effect/Stream";
import { byName, type McpServer } from "../../../../domain/mcp.ts";
import { allowlisted } from "../environment.ts";
import { makeExcerpt } from "../output.ts";
import type { ToolSession } from "../toolSession.ts";
import { type Receiver, MAX_MESSAGE_SIZE, McpError, tooLarge, type Transport } from "./rpc.ts";

/** Splits text into lines. One that grows past the limit is reported at once, and skipped to its end. */
const makeLineSplitter = (onTooLong: () => void) => {
  let open: string | undefined = "";
  return (chunk: string): ReadonlyArray<string> =>
    chunk.split("\n").flatMap((piece, index) => {
      const ended = index > 0 && open ? [open] : [];
      if (index > 0) open = "";
      if (open !== undefined && (open += piece).length > MAX_MESSAGE_SIZE) {
        open = undefined;
        onTooLong();
      }
      return ended;
    });
};

/** Starts a server's program, and talks to it in lines of JSON. */
export const stdioTransport = Effect.fnUntraced(
  function* (server: Extract<McpServer, { command: string }>, { temporary, runtime }: ToolSession, receiver: Receiver) {
    // A server runs outside the sandbox. In the workdir, `npx` or `python -m` would load what the agent wrote there.
    const cwd = yield* temporary;
    const env = { ...allowlisted(yield* runtime.env, true), ...byName(server.env) };
    const process = yield* runtime.spawn({ command: server.command, args: server.args ?? [], cwd, env });
    const exit = Effect.timeoutOption(process.exit, "1 second");
    const exited = yield* Effect.forkScoped(process.exit);

    const stderr = makeExcerpt(2000);
    const stderrReader = yield* Stream.decodeText(process.stderr).pipe(
      Stream.runForEach((chunk) => Effect.sync(() => stderr.add(chunk))),
      Effect.forkScoped,
    );

    const split = makeLineSplitter(() => receiver.fail(tooLarge()));
    yield* Effect.forkScoped(
      Effect.gen(function* () {
        yield* Stream.runForEach(Stream.decodeText(process.stdout), (chunk) =>
          Effect.forEach(split(chunk), (line) => receiver.receive(line), { discard: true }),
        );
        const ending = Option.match(yield* exit, {
          onNone: () => "It closed its output.",
          onSome: ({ code, signal }) =>
            code === null ? `It was killed by ${signal}.` : `It exited with code ${code}.`,
        });
        yield* process.kill;
        yield* Fiber.await(stderrReader);
        receiver.close(ending);
      }),
    );
    // The end of its input asks a server to leave. The scope then kills one that has not.
    yield* Effect.addFinalizer(() => Effect.andThen(Effect.sync(process.closeInput), exit));

    return {
      // The connection closes only once the last output is read. What is sent before that is known not to have run.
      send: (message) =>
        exited.pollUnsafe() === undefined
          ? Effect.sync(() => process.write(`${JSON.stringify(message)}\n`))
          : Effect.fail(new McpError({ outcome: "unsent", message: "It has exited." })),
      diagnostics: stderr.text,
    } satisfies Transport;
  },
  Effect.mapError(({ message }) => new McpError({ outcome: "unsent", message })),
);
