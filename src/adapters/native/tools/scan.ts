import { Worker } from "node:worker_threads";
import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Queue from "effect/Queue";
import * as Stream from "effect/Stream";
import { ASSUMED_ENCODING, SNIFF_BYTES } from "../../../domain/changes/encoding.ts";
import { messageOf } from "../../../domain/errors.ts";
import { SECRET_MARGIN } from "../../../domain/changes/masks.ts";
import { ToolError } from "./tool.ts";

/** How much of a line is shown. */
export const LINE_CHARS = 400;

/** A line that matched. With no `line`, a file that was not searched. */
export interface Finding {
  readonly file: string;
  readonly line?: number;
  readonly text?: string;
  /** For a line that is too long to show: its length, where the match is, and where in it `text` starts. */
  readonly long?: { readonly length: number; readonly at: number; readonly from: number };
  readonly skipped?: "large" | "binary" | "unreadable";
}

/** Files to search, relative to `directory`. */
export interface ScanRequest {
  readonly directory: string;
  readonly files: ReadonlyArray<string>;
  readonly pattern: RegExp;
  /** The scan stops after this many findings. */
  readonly limit: number;
}

// The thread's program is source text so that it survives any bundler that an application puts this library through.
// That is why it has its own copy of `sniff`.
// It reports at least ten times a second between files, which is how a stuck expression is told from a long search.
const PROGRAM = String.raw`
const fs = require("node:fs");
const { isUtf8 } = require("node:buffer");
const { parentPort, workerData: { directory, files, pattern, limit } } = require("node:worker_threads");
const { O_RDONLY, O_NONBLOCK = 0, O_NOFOLLOW = 0 } = fs.constants;
const MAX_BYTES = 64 * 1024 * 1024, REACH = ${LINE_CHARS + SECRET_MARGIN};
const start = Buffer.allocUnsafe(64 * 1024);
let findings = [], total = 0, reported = performance.now();

function isBinary(bytes) {
  if (!bytes.includes(0)) return false;
  return bytes.some((byte) => byte > 0 && byte < 7) || bytes.filter((byte) => byte === 0).length * 16 >= bytes.length;
}

function decode(bytes) {
  const text = bytes.toString().replace(/^\ufeff/, "");
  if (isUtf8(bytes)) return text;
  let lead = 0;
  for (let at = 0; at < text.length; at++) if (text.charCodeAt(at) > 0x7f) lead += text[at] === "\ufffd" ? -1 : 1;
  return lead > 0 ? text : new TextDecoder("${ASSUMED_ENCODING}").decode(bytes, { stream: true });
}

function read(file) {
  const fd = fs.openSync(directory + "/" + file, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  try {
    let bytes = start.subarray(0, fs.readSync(fd, start, 0, start.length, 0));
    const order = bytes.length < 2 ? 0 : bytes.readUInt16BE(0);
    const utf16 = order === 0xfffe && (bytes[2] !== 0 || bytes[3] !== 0) ? "utf-16le" : order === 0xfeff ? "utf-16be" : undefined;
    if (!utf16 && isBinary(bytes.subarray(0, ${SNIFF_BYTES}))) return { skipped: files.length === 1 ? "binary" : undefined };
    if (bytes.length === start.length) {
      if (fs.fstatSync(fd).size > MAX_BYTES) return { skipped: "large" };
      bytes = fs.readFileSync(fd);
    }
    const text = utf16 ? new TextDecoder(utf16).decode(bytes) : decode(bytes);
    return { content: text.includes("\n") ? text : text.replaceAll("\r", "\n") };
  } finally {
    fs.closeSync(fd);
  }
}

for (const file of files) {
  let content, skipped;
  // A file may also be gone by now, or no longer a regular one.
  try { ({ content, skipped } = read(file)); } catch ({ code }) { if (code === "EACCES") skipped = "unreadable"; }
  if (skipped) findings.push({ file, skipped });
  for (let from = 0, line = 1; content && from < content.length && total < limit; line++) {
    const next = content.indexOf("\n", from) + 1 || content.length + 1;
    const whole = content.slice(from, content[next - 2] === "\r" ? next - 2 : next - 1);
    from = next;
    const at = whole.search(pattern);
    if (at < 0) continue;
    const left = Math.max(0, at - REACH);
    const long = whole.length > ${LINE_CHARS} && { length: whole.length, at, from: left };
    findings.push({ file, line, text: whole.slice(left, at + REACH), ...(long && { long }) });
    total++;
  }
  if (total >= limit) break;
  if (findings.length > 0 || performance.now() - reported > 100) {
    parentPort.postMessage(findings);
    findings = [];
    reported = performance.now();
  }
}
parentPort.postMessage(findings);
`;

/**
 * Searches files line by line on a thread of its own. A regular expression can take exponential time and cannot be
 * interrupted, but a thread can be ended. An empty batch is a sign of life.
 */
export const scan = (workerData: ScanRequest): Stream.Stream<ReadonlyArray<Finding>, ToolError> =>
  Stream.callback<ReadonlyArray<Finding>, ToolError>((queue) =>
    Effect.acquireRelease(
      Effect.sync(() =>
        new Worker(PROGRAM, { eval: true, workerData, execArgv: [], env: {} })
          .on("message", (batch: ReadonlyArray<Finding>) => Queue.offerUnsafe(queue, batch))
          .on("error", (error) =>
            Queue.failCauseUnsafe(
              queue,
              Cause.fail(new ToolError({ message: `The search failed: ${messageOf(error)}` })),
            ),
          )
          .on("exit", () => Queue.endUnsafe(queue)),
      ),
      (worker) => Effect.promise(() => worker.terminate()),
    ),
  );
