/**
 * Keeps a sandboxed agent's copy of a login in step with the user's. A refresh token works once, so whichever side
 * refreshes has to pass the new one on. A mount will not do: it goes on showing a file that has been replaced.
 */
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import * as Queue from "effect/Queue";
import * as Schema from "effect/Schema";
import type * as Scope from "effect/Scope";
import { messageOf } from "../../../domain/errors.ts";
import type { StateDirectory } from "../agents/Preset.ts";
import { stringAt } from "../json.ts";

/** A login file and a session's copy of it. */
export interface Login {
  readonly users: string;
  readonly copy: string;
  /** Holds a digest of what both last had, out of the agent's reach. It outlasts a crash of the host. */
  readonly agreed: string;
  readonly refreshed: StateDirectory["refreshed"];
}

const MAX_BYTES = 2 ** 20;
/** Lets a writer finish, and bounds the work that one can cause. */
const SETTLE = "20 millis";
const { O_NOFOLLOW, O_NONBLOCK, O_RDONLY } = fs.constants;

/** The text of a small, plain file. */
const read = (path: string, flags = 0): string | undefined => {
  let file: number;
  try {
    file = fs.openSync(path, O_RDONLY | O_NONBLOCK | flags);
  } catch (error) {
    // A passing failure, such as a lack of descriptors, must not look like a logout.
    if (/^E(NOENT|NOTDIR|LOOP|ACCES|NXIO)$/.test(stringAt(error, "code") ?? "")) return undefined;
    throw error;
  }
  try {
    const info = fs.fstatSync(file);
    if (!info.isFile() || info.size > MAX_BYTES) return undefined;
    const bytes = Buffer.alloc(info.size);
    return bytes.toString("utf8", 0, fs.readSync(file, bytes));
  } finally {
    fs.closeSync(file);
  }
};

const digest = (text: string) => createHash("sha256").update(text).digest("hex");

const decode = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.JsonObject));
const parse = (text: string | undefined) => Option.getOrUndefined(decode(text?.trim()));

const discard = ({ agreed, copy }: Login) => [copy, agreed].forEach((path) => fs.rmSync(path, { force: true }));

/** Passes on whichever side has changed. If both have, the user's wins. `idle` says that the agent is not running. */
const reconcile = (login: Login, idle: boolean): void => {
  const { users, copy, refreshed } = login;
  // The agent could leave a link there, to have the host fetch it a hidden file.
  const [theirs, ours, agreed] = [read(users), read(copy, O_NOFOLLOW), read(login.agreed)];
  // The user has logged out. A login that was made inside the sandbox stays there.
  if (theirs === undefined) return agreed === undefined ? undefined : discard(login);

  let text = theirs;
  if (ours !== undefined && ours !== theirs) {
    const [usersLogin, agentsLogin] = [parse(theirs), parse(ours)];
    const agentChanged = digest(theirs) === agreed;
    // One side is still writing.
    if (!idle && (agentChanged ? agentsLogin : usersLogin) === undefined) return;
    const next = agentChanged && usersLogin && agentsLogin && (refreshed?.(usersLogin, agentsLogin) ?? agentsLogin);
    if (next && !isDeepStrictEqual(next, usersLogin)) {
      text = refreshed ? JSON.stringify(next, null, 2) : ours;
      // In place, which keeps its owner and its links, and works where the file is itself a mount.
      fs.writeFileSync(users, text, { flag: "r+" });
      fs.truncateSync(users, Buffer.byteLength(text));
    }
  }
  if (text !== ours) {
    const next = `${login.agreed}.next`;
    fs.writeFileSync(next, text, { mode: 0o600 });
    if (idle) fs.rmSync(copy, { recursive: true, force: true });
    fs.renameSync(next, copy);
  }
  if (digest(text) !== agreed) fs.writeFileSync(login.agreed, digest(text), { mode: 0o600 });
};

/** Calls `changed` for a file that may be replaced, or not be there yet. */
const watch = (path: string, changed: () => void) =>
  Effect.acquireRelease(
    Effect.try(() =>
      fs
        .watch(
          dirname(path),
          { persistent: false },
          (_, name) => (name ?? basename(path)) === basename(path) && changed(),
        )
        .on("error", () => {}),
    ),
    (watcher) => Effect.sync(() => watcher.close()),
  );

/**
 * Gives the agent a copy for as long as the scope, which must outlast its process. The effect that it returns catches
 * up at once, for file systems that tell of no changes.
 */
export const shareLogin = Effect.fnUntraced(function* (
  login: Login,
): Effect.fn.Return<Effect.Effect<void>, never, Scope.Scope> {
  const attempt = (step: () => void) =>
    Effect.catch(Effect.try({ try: step, catch: messageOf }), (message) =>
      Effect.logWarning(`The agent's login could not be kept in step with ${login.users}. ${message}`),
    );
  const catchUp = attempt(() => reconcile(login, false));

  yield* Effect.addFinalizer(() =>
    attempt(() => {
      reconcile(login, true);
      if (fs.existsSync(login.agreed)) discard(login);
    }),
  );
  const changes = yield* Queue.sliding<void>(1);
  const target = yield* Effect.orElseSucceed(
    Effect.try(() => fs.realpathSync(login.users)),
    () => login.users,
  );
  for (const path of new Set([login.users, target, login.copy])) {
    yield* Effect.ignore(watch(path, () => Queue.offerUnsafe(changes, undefined)));
  }
  yield* attempt(() => reconcile(login, true));
  yield* Effect.forkScoped(Effect.forever(Effect.andThen(Queue.take(changes), Effect.delay(catchUp, SETTLE))), {
    uninterruptible: false,
  });
  return catchUp;
});
