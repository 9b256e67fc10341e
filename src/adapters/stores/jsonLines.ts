import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import type { SchemaUnsupportedError, TranscriptCorruptError } from "../../domain/errors.ts";
import {
  corrupt,
  decodeHeader,
  decodeRecords,
  type Transcript,
  type TranscriptRecord,
} from "../../domain/session/transcript.ts";

const NEWLINE = 0x0a;
const decoder = new TextDecoder("utf-8", { fatal: true });

/** The values on a line: one, or none if it is blank. */
const parseLine = Option.liftThrowable((bytes: Uint8Array): ReadonlyArray<unknown> => {
  const text = decoder.decode(bytes);
  return text.trim() === "" ? [] : [JSON.parse(text)];
});

const withoutSummary = ({ seq, kind, data }: TranscriptRecord): TranscriptRecord => ({ seq, kind, data });

/** Values as JSON Lines. */
export const toLines = (values: ReadonlyArray<unknown>): string =>
  values.map((value) => `${JSON.stringify(value)}\n`).join("");

/** Where to go on writing: after a last line that is whole, with the line end that it lacks, or over one that is torn. */
export const writePosition = (bytes: Uint8Array): { readonly offset: number; readonly prefix: string } => {
  const lastLine = bytes.lastIndexOf(NEWLINE) + 1;
  const isWhole = Option.exists(parseLine(bytes.subarray(lastLine)), (values) => values.length > 0);
  return isWhole ? { offset: bytes.length, prefix: "\n" } : { offset: lastLine, prefix: "" };
};

/** Reads a transcript file, or its first `limit` values. A torn last line is left out; any other damage is an error. */
export const parseTranscript = Effect.fnUntraced(function* (
  sessionId: string,
  file: Uint8Array,
  limit = Infinity,
): Effect.fn.Return<Transcript, TranscriptCorruptError | SchemaUnsupportedError> {
  const bytes = file.subarray(0, writePosition(file).offset);
  const values: Array<unknown> = [];
  let damagedLine: number | undefined;
  for (let start = 0, line = 1; start < bytes.length && values.length < limit && damagedLine === undefined; line++) {
    const end = bytes.indexOf(NEWLINE, start) + 1 || bytes.length;
    const parsed = parseLine(bytes.subarray(start, end));
    if (Option.isSome(parsed)) values.push(...parsed.value);
    else damagedLine = line;
    start = end;
  }
  if (values.length === 0) return yield* corrupt(sessionId, "it does not start with a header");
  // The header is judged first: a newer version need not be JSON Lines after it.
  const header = yield* decodeHeader(sessionId, values[0]);
  if (damagedLine !== undefined) return yield* corrupt(sessionId, `line ${damagedLine} is not JSON in UTF-8`);
  const records = yield* decodeRecords(sessionId, values.slice(1));
  // A line may also carry a summary, which is no part of its record.
  return { header, records: records.map((record) => ("summaryAt" in record ? withoutSummary(record) : record)) };
});
