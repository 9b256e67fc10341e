/**
 * How a deleted session takes its agents' private state with it, with no backend at hand. A session that uses a state
 * directory writes a claim there, out of the agent's reach, and saves the claim's path in its log. A log is no proof of
 * anything, so only a claim that is really there, and names the session, lets a directory be removed.
 */
import * as Effect from "effect/Effect";
import type { FileSystem } from "effect/FileSystem";
import * as Schema from "effect/Schema";
import { at } from "../domain/json.ts";
import type { TranscriptRecord } from "../domain/session/transcript.ts";

/** The directory of claims, in a state directory. Sessions that `load` one another's history share both. */
export const CLAIMS = "claims";

/** What a claim holds. `index` names the entry by which `load` finds the directory. */
export const Claim = Schema.fromJsonString(
  Schema.Struct({ sessionId: Schema.String, index: Schema.String.check(Schema.isPattern(/^[\da-f]{64}$/)) }),
);

const CLAIM_PATH = new RegExp(`^((/.+)/sessions/[\\da-f-]{36})/${CLAIMS}/[\\da-f-]{36}$`, "s");

const release = Effect.fnUntraced(function* (fs: FileSystem, sessionId: string, path: string) {
  const [, directory, root] = CLAIM_PATH.exec(path) ?? [];
  if (directory === undefined || !(yield* fs.exists(path)) || (yield* fs.realPath(path)) !== path) return;
  const { type, size } = yield* fs.stat(path);
  if (type !== "File" || Number(size) > 4096) return;
  const claim = yield* Schema.decodeEffect(Claim)(yield* fs.readFileString(path));
  if (claim.sessionId !== sessionId) return;
  if ((yield* fs.readDirectory(`${directory}/${CLAIMS}`)).length > 1) return yield* fs.remove(path);

  // The claim goes last, so that a delete which a crash cut short can be repeated.
  const contents = (yield* fs.readDirectory(directory)).filter((name) => name !== CLAIMS);
  for (const name of contents) yield* fs.remove(`${directory}/${name}`, { recursive: true, force: true });
  yield* fs.remove(`${root}/index/${claim.index}`, { force: true });
  yield* fs.remove(directory, { recursive: true });
});

/** Gives up the claims of every agent that a session has had, and removes each directory that no other session claims. */
export const releaseAgentState = (
  fs: FileSystem,
  sessionId: string,
  records: ReadonlyArray<TranscriptRecord>,
): Effect.Effect<void> => {
  const saved = records.filter(({ kind, data }) => kind === "state" && at(data, "type") === "backend");
  const paths = saved.map(({ data }) => at(data, "value", "claim")).filter((path) => typeof path === "string");
  return Effect.forEach(
    new Set(paths),
    (path) =>
      Effect.catch(release(fs, sessionId, path), ({ message }) =>
        Effect.logWarning(`The agent's state of session "${sessionId}" was not removed. ${message}`),
      ),
    { discard: true },
  );
};
