import { posix } from "node:path";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import type { PlatformError } from "effect/PlatformError";
import { CheckpointError, InvalidOptionsError } from "../../domain/errors.ts";
import { accessTo, isWithinRoots } from "../../domain/permissions/paths.ts";
import { Copies, type CopyRequest } from "../../ports/Copies.ts";
import { absolute } from "./fileSystem.ts";

const failure = (what: string, detail: string) => (cause: PlatformError) =>
  new CheckpointError({ message: `${what} ${cause.message}`, detail, cause });

const make = (fs: FileSystem): Copies["Service"] => {
  /** The session that each copy was made for. */
  const owners = new Map<string, string>();
  let made = 0;

  const root: Copies["Service"]["root"] = ({ dir = "/var/turnwise/copies" }) =>
    fs.makeDirectory(absolute(dir), { recursive: true, mode: 0o700 }).pipe(
      Effect.as(absolute(dir)),
      Effect.mapError((cause) => new InvalidOptionsError({ message: `Copies cannot be kept in ${dir}.`, cause })),
    );

  const fill = Effect.fnUntraced(function* ({ policy }: CopyRequest, copies: string, workdir: string) {
    const names = yield* fs.readDirectory(policy.workdir, { recursive: true });
    const holdsCopies = isWithinRoots(copies, [policy.workdir]);
    yield* fs.makeDirectory(workdir, { recursive: true });
    for (const name of names.toSorted()) {
      const [from, to] = [absolute(policy.workdir, name), absolute(workdir, name)];
      if (accessTo(policy, from) === "hidden" || (holdsCopies && isWithinRoots(from, [copies]))) continue;
      const { type, mode } = yield* fs.stat(from);
      yield* fs.makeDirectory(posix.dirname(to), { recursive: true });
      if (type === "Directory") yield* fs.makeDirectory(to, { mode });
      else yield* fs.writeFile(to, yield* fs.readFile(from), { mode });
    }
  });

  const erase = (workdir: string) => fs.remove(posix.dirname(workdir), { recursive: true, force: true });

  return {
    root,
    make: Effect.fnUntraced(function* (request) {
      const [source, copies] = [request.policy.workdir, yield* root(request)];
      if (source === "/" || source === copies) {
        return yield* new InvalidOptionsError({
          message: `${source} cannot be copied into ${copies}. Give the workdir and isolate.dir a directory each.`,
        });
      }
      const workdir = absolute(copies, `copy-${++made}`, posix.basename(source));
      yield* fill(request, copies, workdir).pipe(
        Effect.onError(() => Effect.ignore(erase(workdir))),
        Effect.mapError(failure(`${source} could not be copied.`, "copy")),
      );
      owners.set(workdir, request.sessionId);
      return workdir;
    }),
    remove: Effect.fnUntraced(function* (sessionId, workdir) {
      if (owners.get(workdir) !== sessionId) return;
      yield* Effect.mapError(erase(workdir), failure(`The copy ${workdir} could not be removed.`, "remove"));
      owners.delete(workdir);
    }),
  };
};

/** Copies in the `FileSystem` service, for a host that has no links and no git. */
export const layer: Layer.Layer<Copies, never, FileSystem> = Layer.effect(
  Copies,
  Effect.map(Effect.service(FileSystem), make),
);
