import * as Effect from "effect/Effect";
import { estimateTextTokens } from "../../domain/model/history.ts";
import { parseModel } from "../../domain/model/model.ts";
import type { BackendContext, BackendSession } from "../../ports/AgentBackend.ts";
import type { Model } from "../../ports/Model.ts";
import { sandboxFor } from "../../ports/sessionSandbox.ts";
import { type Choice, configuredChoice, openingChoice } from "./choice.ts";
import { modelIn, restoreConversation } from "./conversation.ts";
import { makeRunHandler } from "./handlers.ts";
import { runLoop } from "./loop.ts";
import type { LoopOptions } from "./options.ts";
import { makeToolbox } from "./tools/toolbox.ts";
import type { ActiveModel, Steering } from "./turn.ts";

/** Opens a native session, or restores one from what it saved. */
export const openNativeSession = Effect.fnUntraced(function* (
  options: LoopOptions,
  models: Model["Service"],
  context: BackendContext,
) {
  const { sessionId, scrub } = context;
  const openModel = ({ current }: Choice): Effect.Effect<ActiveModel, Effect.Error<ReturnType<typeof models.open>>> => {
    const { name, effort } = parseModel(current);
    return Effect.map(models.open(name, context), (opened) => ({ ...opened, name, effort, warned: new Set() }));
  };

  const conversation = yield* restoreConversation(context);
  let choice = yield* openingChoice(options.model, modelIn(context.branch?.latest) ?? conversation.model());
  let model = yield* openModel(choice);
  const sandbox = yield* sandboxFor(options.sandbox, context);
  const toolbox = yield* makeToolbox({ ...options, sandbox }, context);
  const overhead = estimateTextTokens(toolbox.systemPrompt + JSON.stringify(toolbox.definitions()));
  if (choice !== conversation.model()) conversation.record({ type: "model", ...choice });

  let steering: Steering = { texts: [], taken: [], open: false };
  let rounds = { turnId: "", current: 0 };

  const session: BackendSession = {
    sandbox,
    exact: true,
    status: () => ({
      capabilities: {
        resume: true,
        tools: true,
        image: model.image,
        audio: false,
        embeddedContext: true,
        steering: true,
        tokens: true,
        cost: model.price !== undefined || model.reportsCost === true,
      },
      enforcement: toolbox.enforcement,
      model: choice.current,
    }),

    runTurn: (turn) =>
      Effect.suspend(() => {
        const { turnId } = turn;
        if (rounds.turnId !== turnId) rounds = { turnId, current: 0 };
        steering = { texts: [], taken: [], open: true };
        const runHandler = makeRunHandler(options.loopHandlers ?? {}, () => ({
          sessionId,
          turnId,
          round: rounds.current,
        }));
        return runLoop({
          ...turn,
          sessionId,
          scrub,
          options,
          model,
          toolbox,
          overhead,
          compaction: { failed: false },
          conversation,
          runHandler,
          steering,
          rounds,
        });
      }),

    steer: (text) =>
      Effect.sync(() => {
        if (steering.open) steering.texts.push(text);
        return steering.open;
      }),

    configure: Effect.fnUntraced(function* (settings) {
      const next = yield* configuredChoice(choice, settings);
      model = yield* openModel(next);
      choice = next;
      conversation.record({ type: "model", ...choice });
    }),
  };
  return session;
});
