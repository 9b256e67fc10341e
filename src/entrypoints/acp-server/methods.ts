import type * as Acp from "@agentclientprotocol/sdk";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Stream from "effect/Stream";
import { InvalidOptionsError, type TurnwiseError } from "../../domain/errors.ts";
import { narrowTo } from "../../domain/permissions/permissions.ts";
import type { Profile } from "../../domain/permissions/profile.ts";
import { decodeOptions } from "../../domain/validation.ts";
import { AgentBackend } from "../../ports/AgentBackend.ts";
import type { JsonSchemas } from "../../ports/JsonSchemas.ts";
import type { TranscriptStore } from "../../ports/TranscriptStore.ts";
import type { Workspace } from "../../ports/Workspace.ts";
import { makeRegistry } from "../../services/sessions/registry.ts";
import { remainingOf } from "../../domain/session/lineage.ts";
import { Transcripts } from "../../services/transcripts/Transcripts.ts";
import { SessionBackend } from "../promise/AgentSession.ts";
import { makeCatalog } from "./catalog.ts";
import { instructionsOf } from "./content.ts";
import { type Conversation, openConversation, type Opening } from "./conversation.ts";
import { serversOf } from "./mcp.ts";
import type { AcpServerOptions } from "./options.ts";
import type { Peer } from "./peer.ts";
import { makeRequestQueues } from "./queues.ts";
import { choose, modesUpTo, type Offer, settingsOf } from "./settings.ts";
import { runPrompt } from "./turn.ts";
import { replayOf } from "./updates.ts";

type About = { readonly sessionId: string };

const checkBackend = decodeOptions(SessionBackend, "result of `backend`");

/** What ACP's session methods do, for one client. Its sessions close with the scope. */
export const makeMethods = Effect.fnUntraced(function* <E, R>(
  { backend, root, models, ...shared }: Omit<AcpServerOptions<E, R>, "agentInfo" | "transport">,
  peerOf: (sessionId: string) => Peer,
) {
  const transcripts = yield* Transcripts;
  const context = yield* Effect.context<R | TranscriptStore | Workspace | JsonSchemas>();
  // This also reports a backend's bad options now, and not to each session.
  const sample = backend({ mcpServers: [] });
  yield* checkBackend(sample);
  const { kind } = Context.get(yield* Effect.scoped(Layer.build(sample)), AgentBackend);
  const catalog = yield* makeCatalog(kind, root);
  const registry = makeRegistry<Conversation, TurnwiseError | E, undefined>();
  yield* Effect.addFinalizer(() => registry.closeAll());
  const queues = makeRequestQueues();

  const find = (sessionId: string) =>
    Effect.suspend(() => registry.get(sessionId)?.opened ?? catalog.notOpen(sessionId));

  const open = (opening: Opening, firstModel?: string) =>
    Effect.withFiber((request) => {
      const { sessionId: id } = opening;
      const conversation = Effect.map(openConversation(opening, backend, peerOf(id), request), (opened) => ({
        ...opened,
        firstModel: firstModel ?? opened.firstModel,
      }));
      return registry.use(
        () => ({ id, info: undefined, open: conversation, context }),
        ({ opened }) => opened,
      );
    });

  const shut = (sessionId: string) => Effect.suspend(() => registry.get(sessionId)?.close ?? Effect.void);

  /** Nothing about an open session can be changed but its model. If it cannot open as asked, it opens as it was. */
  const reopen = (before: Conversation, opening: Opening) =>
    shut(before.session.id).pipe(
      Effect.andThen(open(opening, before.firstModel)),
      Effect.tapError(() => Effect.ignore(open(before.opening, before.firstModel), { log: "Warn" })),
    );

  const openingFor = Effect.fnUntraced(function* (
    request: Omit<Acp.ResumeSessionRequest, "sessionId">,
    profile: Profile,
  ) {
    const { cwd, mcpServers = [], systemPrompt, additionalDirectories = [] } = request;
    if (additionalDirectories.length > 0) {
      return yield* new InvalidOptionsError({ message: "This agent takes no additionalDirectories." });
    }
    const given = [shared.instructions, systemPrompt && (yield* instructionsOf(systemPrompt))];
    const instructions = given.filter(Boolean).join("\n\n") || undefined;
    const workdir = yield* catalog.workdir(cwd);
    return {
      options: { ...narrowTo(shared, profile), workdir, instructions },
      mcpServers: yield* serversOf(mcpServers),
    };
  });

  const offerOf = ({ session, opening, firstModel }: Conversation): Offer => {
    const { model, models: own = [] } = session.backend;
    const known = [firstModel, ...(models ?? own), model].filter((each) => each !== undefined);
    return { ceiling: shared.profile, profile: opening.options.profile, model, models: [...new Set(known)] };
  };
  const settings = (conversation: Conversation) => settingsOf(offerOf(conversation));

  const restore = (request: Acp.ResumeSessionRequest, replay: boolean) =>
    queues.run(
      request.sessionId,
      Effect.fnUntraced(function* () {
        const { sessionId } = request;
        const before = registry.get(sessionId)?.current();
        const profile = before?.opening.options.profile ?? shared.profile;
        const opening = { ...(yield* openingFor(request, profile)), sessionId, isNew: false };
        yield* catalog.check(sessionId);
        const conversation = yield* before ? reopen(before, opening) : open(opening);
        const { session, peer, surroundings } = conversation;
        if (replay) yield* peer.update(replayOf(remainingOf(yield* Stream.runCollect(session.events())), surroundings));
        return settings(conversation);
      }),
    );

  const setMode = Effect.fnUntraced(function* (sessionId: string, mode: unknown) {
    const profile = yield* choose("mode", modesUpTo(shared.profile), mode);
    // Whoever narrows the mode wants that to hold now, and a turn keeps the profile that it began with.
    queues.limit(sessionId, profile);
    return yield* queues.run(
      sessionId,
      Effect.fnUntraced(function* () {
        const before = yield* find(sessionId);
        const { options } = before.opening;
        if (options.profile === profile) return settings(before);
        const after = yield* reopen(before, { ...before.opening, options: { ...options, profile } });
        const { configOptions } = settings(after);
        yield* after.peer.update([
          { sessionUpdate: "current_mode_update", currentModeId: profile },
          { sessionUpdate: "config_option_update", configOptions },
        ]);
        return { configOptions };
      }),
    );
  });

  const setModel = (sessionId: string, model: unknown) =>
    queues.run(
      sessionId,
      Effect.fnUntraced(function* () {
        const conversation = yield* find(sessionId);
        yield* conversation.session.configure({ model: yield* choose("model", offerOf(conversation).models, model) });
        return settings(conversation);
      }),
    );

  const ending = <Failure>(sessionId: string, end: Effect.Effect<void, Failure>) =>
    Effect.suspend(() => {
      queues.cancel(sessionId);
      return queues.run(sessionId, () => Effect.as(Effect.andThen(shut(sessionId), end), {}));
    });

  return {
    create: Effect.fnUntraced(function* (request: Acp.NewSessionRequest) {
      const sessionId = crypto.randomUUID();
      const conversation = yield* open({ ...(yield* openingFor(request, shared.profile)), sessionId, isNew: true });
      return { sessionId, ...settings(conversation) };
    }),
    load: (request: Acp.LoadSessionRequest) => restore(request, true),
    resume: (request: Acp.ResumeSessionRequest) => restore(request, false),
    list: catalog.list,
    close: ({ sessionId }: About) => ending(sessionId, Effect.void),
    delete: ({ sessionId }: About) =>
      ending(
        sessionId,
        // With no root there is nothing to check, so a damaged session can be deleted too.
        Effect.andThen(root === undefined ? Effect.void : catalog.check(sessionId), transcripts.delete(sessionId)).pipe(
          Effect.catchTag("AGENT_SESSION_NOT_FOUND", () => Effect.void),
        ),
      ),
    setMode: ({ sessionId, modeId }: Acp.SetSessionModeRequest) => Effect.as(setMode(sessionId, modeId), {}),
    setOption: Effect.fnUntraced(function* ({ sessionId, configId, value }: Acp.SetSessionConfigOptionRequest) {
      const option = yield* choose("config option", ["mode", "model"], configId);
      const { configOptions } = yield* option === "mode" ? setMode(sessionId, value) : setModel(sessionId, value);
      return { configOptions };
    }),
    /** `withdrawn` completes if the client cancels this one request. */
    prompt: ({ sessionId, prompt }: Acp.PromptRequest, withdrawn: Effect.Effect<void>) =>
      queues.run(sessionId, (stopped) =>
        Effect.flatMap(find(sessionId), (conversation) =>
          runPrompt(conversation, prompt, Effect.raceFirst(stopped(conversation.opening.options.profile), withdrawn)),
        ),
      ),
    cancel: queues.cancel,
  };
});
