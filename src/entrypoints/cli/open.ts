import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import type { SessionOptions } from "../../domain/session/options.ts";
import type { Budget } from "../../domain/spend/spend.ts";
import { Sessions } from "../../services/sessions/Sessions.ts";
import { Transcripts } from "../../services/transcripts/Transcripts.ts";
import { NodeHost } from "../../wiring/host.ts";
import type { BackendFactory } from "./backend.ts";
import type { CommonFlags } from "./flags.ts";
import { whileShowing } from "./progress.ts";
import { screen } from "./screen.ts";
import { storeLayer } from "./store.ts";

/** The budget that the flags set. */
export const budgetOf = ({ maxCost }: CommonFlags): Budget | undefined =>
  maxCost === undefined ? undefined : { maxCostUsd: maxCost };

/** The session options that the flags set. */
export const optionsOf = (flags: CommonFlags): Pick<SessionOptions, "profile" | "workdir" | "budget"> => ({
  profile: flags.profile,
  workdir: flags.workdir ?? process.cwd(),
  budget: budgetOf(flags),
});

/** Sessions on this machine, in the store that the flags name. */
export const sessionsLayer = (backend: BackendFactory, flags: CommonFlags) =>
  Sessions.layer.pipe(
    Layer.provide(backend()),
    Layer.provideMerge(storeLayer(flags.store)),
    Layer.provideMerge(NodeHost.layer),
  );

/** Creates a session, or resumes the one that `--resume` names. */
export const openSession = Effect.fnUntraced(
  function* (
    backend: BackendFactory,
    flags: CommonFlags & { readonly resume: string | undefined },
    extra: Partial<SessionOptions>,
  ) {
    const services = yield* Layer.build(sessionsLayer(backend, flags));
    const sessions = Context.get(services, Sessions);
    const options = { ...optionsOf(flags), ...extra };
    if (flags.resume === undefined) return yield* sessions.create(options);

    // The conversation is about the files where it began, wherever the command is typed now.
    const stored = yield* Context.get(services, Transcripts).describe(flags.resume);
    const workdir = flags.workdir ?? stored.workdir ?? options.workdir;
    if (workdir !== options.workdir) screen.note([["dim", `Resuming in ${workdir}`]]);
    return yield* sessions.resume(flags.resume, { ...options, workdir });
  },
  whileShowing(() => "starting"),
);
