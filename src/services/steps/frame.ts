import * as Schema from "effect/Schema";
import type { Item } from "../../domain/workflow/items.ts";
import { Budget, SpendMeter } from "../../domain/spend/spend.ts";
import type { ContextData, Placement, StepContext, StepMeta } from "./Step.ts";

/** What `createContext` takes. */
export const ContextOptions = Schema.Struct({
  /** A random one when omitted. */
  threadId: Schema.optional(Schema.NonEmptyString),
  data: Schema.optional(Schema.Unknown),
  /** Replaces the harness's working directory. */
  cwd: Schema.optional(Schema.NonEmptyString),
  /** Replaces the harness's budget. */
  budget: Schema.optional(Budget),
  signal: Schema.optional(Schema.instanceOf(AbortSignal, { expected: "an AbortSignal" })),
});
export interface ContextOptions<Data = ContextData> extends Omit<typeof ContextOptions.Type, "data"> {
  readonly data?: Data | undefined;
}

/** What all the frames of a context share. */
interface Thread {
  readonly threadId: string;
  readonly data: unknown;
  readonly budget: Budget;
  readonly meter: SpendMeter;
  readonly controller: AbortController;
  lastStepMeta: StepMeta | undefined;
}

/** A context as one step sees it. */
export interface Frame {
  readonly thread: Thread;
  /** A parallel branch has a log of its own. */
  readonly items: Array<Item>;
  readonly signal: AbortSignal;
  readonly placement: Placement;
  /** The root run, which aborts at its end. Absent outside one. */
  readonly run?: AbortController | undefined;
  /** The `reuse` keys of the steps that wait for this one. */
  readonly held: ReadonlyArray<string>;
}

const frames = new WeakMap<object, Frame>();

/** The frame behind a context, if that is one of ours. */
export const frameOf = (context: StepContext<unknown>): Frame | undefined => frames.get(context);

/** A frame's public face. */
export const contextOf = <Data>(frame: Frame): StepContext<Data> => {
  const { thread, items, signal } = frame;
  const context: StepContext<Data> = {
    threadId: thread.threadId,
    data: thread.data as Data,
    itemLog: { items, append: (item) => void items.push(item) },
    get lastStepMeta() {
      return thread.lastStepMeta;
    },
    get spent() {
      return thread.meter.total;
    },
    signal,
    abort: (reason) => thread.controller.abort(reason),
  };
  frames.set(context, frame);
  return context;
};

/** The frame of a new context. */
export const rootFrame = (
  options: ContextOptions<unknown>,
  defaults: { readonly placement: Placement; readonly budget: Budget | undefined },
): Frame => {
  const { placement } = defaults;
  const {
    threadId = crypto.randomUUID(),
    data = {},
    budget = defaults.budget ?? {},
    signal,
    cwd = placement.workdir,
  } = options;
  const controller = new AbortController();
  return {
    thread: { threadId, data, budget, meter: new SpendMeter(), controller, lastStepMeta: undefined },
    items: [],
    signal: signal ? AbortSignal.any([controller.signal, signal]) : controller.signal,
    placement: { ...placement, workdir: cwd },
    held: [],
  };
};
