import { createInterface } from "node:readline";
import { isatty } from "node:tty";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import { isCapable, type Line, paint, screen } from "./screen.ts";

const CTRL_C = 3;
const ignore = (): void => {};

/** Whether there is a terminal on which to ask. */
export const canAsk = (): boolean => isatty(0) && isatty(2);

/** What came of a prompt: a text, Ctrl-C, or Ctrl-D. */
export type Typed = { readonly text: string } | "interrupt" | "end";

/** The terminal's keys. */
export interface Keyboard {
  /** Reads the next message. Keys pressed since the last one count, and the arrows recall earlier ones. */
  readonly message: (prompt: Line) => Effect.Effect<Typed>;
  /** Reads the reply to what has just been shown. Keys pressed before that never count. */
  readonly reply: (prompt: Line) => Effect.Effect<Typed>;
}

/** Takes the keys for as long as the scope lasts. `onInterrupt` is told of a Ctrl-C outside a prompt. */
export const takeKeyboard = (onInterrupt: () => void): Effect.Effect<Keyboard, never, Scope.Scope> =>
  Effect.suspend(() => {
    const { stdin, stderr } = process;
    // A terminal that has been closed fails every call, and the turn's end has yet to be stored.
    stdin.on("error", ignore);
    let ahead: Array<Buffer> = [];
    let history: Array<string> = [];

    const collect = (keys: Buffer): void => {
      if (!keys.includes(CTRL_C)) return void ahead.push(keys);
      ahead = [];
      for (const key of keys) if (key === CTRL_C) onInterrupt();
    };
    const hold = (): void => void stdin.setRawMode(true).on("data", collect).resume();
    const release = (): void => void stdin.off("data", collect).setRawMode(false).pause().off("error", ignore);

    const read = (prompt: Line, isMessage: boolean): Effect.Effect<Typed> =>
      Effect.callback((resume) => {
        screen.progress("");
        stdin.off("data", collect);
        if (!isCapable(stderr)) stdin.setRawMode(false);
        const editor = createInterface({
          input: stdin,
          output: stderr,
          terminal: isCapable(stderr),
          prompt: paint(prompt, stderr),
          history: isMessage ? history : [],
        });
        const lines: Array<string> = [];
        let done = false;
        const finish = (typed: Typed): void => {
          if (done) return;
          done = true;
          if (typeof typed === "string") stderr.write("\n");
          editor.close();
          hold();
          resume(Effect.succeed(typed));
        };

        editor.on("line", (line) => {
          lines.push(line);
          editor.setPrompt("");
          // The lines of a paste arrive together, and make one message.
          setImmediate(() => editor.line || finish({ text: lines.join("\n") }));
        });
        editor.on("SIGINT", () => {
          if (!isMessage || editor.line === "") return finish("interrupt");
          // As in a shell, it drops a half-written message.
          stderr.write("\n");
          finish({ text: "" });
        });
        editor.on("close", () => finish("end")).on("error", () => finish("end"));
        // Ctrl-Z leaves it paused.
        editor.on("SIGCONT", () => editor.prompt(true));
        if (isMessage) editor.on("history", (latest) => (history = latest));
        editor.prompt();
        if (isMessage) for (const keys of ahead.splice(0)) stdin.emit("data", keys);
        return Effect.sync(() => finish("end"));
      });

    return Effect.as(
      Effect.acquireRelease(Effect.sync(hold), () => Effect.sync(release)),
      { message: (prompt) => read(prompt, true), reply: (prompt) => read(prompt, false) },
    );
  });
