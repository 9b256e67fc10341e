import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { tempDir } from "../../support/temp.ts";
import type { User } from "./bin.ts";

const SHELL = 'before=$(stty -g); trap : INT; "$@"; code=$?; [ "$(stty -g)" = "$before" ] && echo "exit $code"; read _';

/** Runs the bin in a tmux server of the test's own. The exit code shows only if the terminal's modes were put back. */
export function terminal(user: User, args: ReadonlyArray<string>, extra: Record<string, string> = {}) {
  const socket = join(tempDir(), "tmux");
  const env = { ...user.env, LANG: "C.UTF-8", ...extra };
  const tmux = (...words: Array<string>) =>
    execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", socket, ...words], { env, encoding: "utf8" });
  const program = ["/bin/sh", "-c", SHELL, "sh", process.execPath, user.bin, ...args];
  tmux("new-session", "-d", "-x", "100", "-y", "50", "-c", user.workdir, ...program);
  onTestFinished(() => void tmux("kill-server"));

  const text = (...flags: Array<string>) => tmux("capture-pane", "-p", ...flags).trimEnd();
  const sees = (pattern: RegExp) => expect.poll(() => text(), { timeout: 60_000 }).toMatch(pattern);
  return {
    tmux,
    text,
    sees,
    press: (key: string) => void tmux("send-keys", key),
    /** Enters a line once the screen matches. */
    async enter(when: RegExp, line: string) {
      await sees(when);
      tmux("send-keys", "-l", `${line}\r`);
    },
  };
}
