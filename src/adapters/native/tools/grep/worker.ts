// The program of Grep's thread. `npm run generate` compiles it into `worker.gen.ts`.
import { Buffer } from "node:buffer";
import { closeSync, constants, fstatSync, openSync, readFileSync, readSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";
import { display, sniff } from "../../../../domain/changes/encoding.ts";
import { SECRET_MARGIN } from "../../../../domain/changes/masks.ts";
import { type Finding, LINE_CHARS, type ScanRequest } from "./messages.ts";

const MAX_BYTES = 64 * 1024 * 1024;
const REACH = LINE_CHARS + SECRET_MARGIN;

const { directory, files, contents, pattern, limit }: ScanRequest = workerData;
const { O_RDONLY, O_NONBLOCK, O_NOFOLLOW } = constants;
const start = Buffer.allocUnsafe(64 * 1024);

/** A file's bytes, which last until the next read, or why it is not searched. */
const read = (file: string): Uint8Array | Finding["skipped"] => {
  let fd: number | undefined;
  try {
    fd = openSync(`${directory}/${file}`, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
    const bytes = start.subarray(0, readSync(fd, start, 0, start.length, 0));
    if (bytes.length < start.length || sniff(bytes) === undefined) return bytes;
    return fstatSync(fd).size > MAX_BYTES ? "large" : readFileSync(fd);
  } catch (error) {
    // A file may also be gone by now, or no longer a regular one.
    return (error as NodeJS.ErrnoException).code === "EACCES" ? "unreadable" : undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
};

/** The first `most` lines that match. */
const matchesIn = (file: string, content: string, most: number): ReadonlyArray<Finding> => {
  const matches: Array<Finding> = [];
  for (let from = content.startsWith("\ufeff") ? 1 : 0, line = 1; from < content.length; line++) {
    const next = content.indexOf("\n", from) + 1 || content.length + 1;
    const whole = content.slice(from, content[next - 2] === "\r" ? next - 2 : next - 1);
    from = next;
    const at = whole.search(pattern);
    if (at < 0) continue;
    const left = Math.max(0, at - REACH);
    const long = whole.length > LINE_CHARS && { length: whole.length, at, from: left };
    if (matches.push({ file, line, text: whole.slice(left, at + REACH), ...(long && { long }) }) === most) break;
  }
  return matches;
};

const findingsIn = (file: string, bytes: ReturnType<typeof read>, most: number): ReadonlyArray<Finding> => {
  if (bytes === undefined) return [];
  if (typeof bytes === "string") return [{ file, skipped: bytes }];
  const content = display(bytes);
  if (content !== undefined) return matchesIn(file, content, most);
  return files.length === 1 ? [{ file, skipped: "binary" }] : [];
};

let wanted = limit;
let reported = performance.now();
for (const [index, file] of files.entries()) {
  const findings = findingsIn(file, contents?.[index] ?? read(file), wanted);
  // Ten signs of life a second are how a stuck expression is told from a long search.
  if (findings.length > 0 || performance.now() - reported > 100) {
    parentPort?.postMessage(findings);
    reported = performance.now();
  }
  wanted -= findings.filter(({ line }) => line !== undefined).length;
  if (wanted === 0) break;
}
