import * as HashMap from "effect/HashMap";
import * as Predicate from "effect/Predicate";
import type { StoredEvent } from "./cursor.ts";
import type { EventBody, TurnStatus } from "./events.ts";
import type { LogEntry, StateRecord } from "./log.ts";
import { addUsage, type Spend } from "../spend/spend.ts";
import { cap } from "../text.ts";
import type { TranscriptHeader } from "./transcript.ts";

/** Bytes of the first prompt that stand in for a title. */
const TITLE_BYTES = 120;

/** The title of a session that starts with this prompt, until it is renamed. */
export const titleOf = (prompt: string): string => cap(prompt, TITLE_BYTES);

/** The most recent turn that has ended. */
export interface LastTurn {
  readonly turnId: string;
  readonly status: TurnStatus;
}

/** A turn that has a start and no end. What is open in it is kept by id, with the number of the record that opened it. */
export interface OpenTurn {
  readonly turnId: string;
  /** Tool calls with no result. */
  readonly calls: HashMap.HashMap<string, number>;
  /** Approvals with no decision. */
  readonly approvals: HashMap.HashMap<string, number>;
  /** Questions with no outcome. */
  readonly questions: HashMap.HashMap<string, number>;
  readonly spent: Spend | undefined;
}

/** All that a log says about its session now. It is the same whether it was kept up live or read from a store. */
export interface SessionState extends Pick<TranscriptHeader, "tenancy" | "parent"> {
  readonly sessionId: string;
  readonly createdAt: string;
  /** The time of its latest event. */
  readonly updatedAt: string;
  /** The kind of its latest backend. */
  readonly backend: string;
  readonly workdir: string | undefined;
  /** The name that it was given, or else the start of its first prompt. */
  readonly title: string | undefined;
  readonly turns: number;
  readonly turn: OpenTurn | undefined;
  readonly lastTurn: LastTurn | undefined;
  /** Steering that waits for the backend's next prompt. */
  readonly queue: ReadonlyArray<string>;
  readonly spent: Spend | undefined;
}

/** The state of a session with an empty log. */
export const initialState = ({
  sessionId,
  createdAt,
  backend,
  tenancy,
  parent,
}: Omit<TranscriptHeader, "format" | "version">): SessionState => ({
  sessionId,
  createdAt,
  updatedAt: createdAt,
  backend,
  workdir: undefined,
  title: undefined,
  turns: 0,
  turn: undefined,
  lastTurn: undefined,
  queue: [],
  spent: undefined,
  ...(tenancy && { tenancy }),
  ...(parent && { parent }),
});

const reduceTurn = (turn: OpenTurn, event: EventBody, seq: number): OpenTurn => {
  switch (event.type) {
    case "tool_call":
      return { ...turn, calls: HashMap.set(turn.calls, event.callId, seq) };
    case "tool_result":
      return { ...turn, calls: HashMap.remove(turn.calls, event.callId) };
    case "approval_requested":
      return { ...turn, approvals: HashMap.set(turn.approvals, event.requestId, seq) };
    case "approval_resolved":
      return { ...turn, approvals: HashMap.remove(turn.approvals, event.requestId) };
    case "question":
      return { ...turn, questions: HashMap.set(turn.questions, event.requestId, seq) };
    case "question_resolved":
      return { ...turn, questions: HashMap.remove(turn.questions, event.requestId) };
    case "usage":
      return { ...turn, spent: addUsage(turn.spent, event) };
    default:
      return turn;
  }
};

const changeBy = (state: SessionState, event: StoredEvent): Partial<SessionState> => {
  switch (event.type) {
    case "turn_start": {
      if (event.turnId === null) return {};
      const none = HashMap.empty<string, number>();
      return {
        turn: { turnId: event.turnId, calls: none, approvals: none, questions: none, spent: undefined },
        turns: state.turns + 1,
        title: state.title ?? titleOf(event.prompt),
      };
    }
    case "turn_end":
      if (state.turn === undefined) return {};
      return {
        turn: undefined,
        lastTurn: { turnId: state.turn.turnId, status: event.status },
      };
    case "steer":
      return event.delivery === "injected" ? {} : { queue: state.queue.slice(1) };
    case "usage":
      return { spent: addUsage(state.spent, event) };
    case "handoff":
      return { backend: event.to };
    case "rewind":
      return { turns: event.turns.length, lastTurn: event.turns.at(-1) as LastTurn | undefined, title: event.title };
    case "fork":
      return { spent: undefined };
    default:
      return {};
  }
};

const reduceRecord = (state: SessionState, record: StateRecord): SessionState => {
  switch (record.type) {
    case "session":
      return { ...state, workdir: record.workdir };
    case "title":
      return { ...state, title: record.title };
    case "queued":
      return { ...state, queue: [...state.queue, record.text] };
    default:
      return state;
  }
};

/** The state after one more record. A type that this release does not know changes nothing. */
export const reduce = (state: SessionState, { seq, kind, data }: LogEntry): SessionState => {
  if (kind === "state") return reduceRecord(state, data);
  const turn = state.turn?.turnId === data.turnId ? reduceTurn(state.turn, data, seq) : state.turn;
  // An event of a type that this release does not know has not been checked, and may have no time.
  const updatedAt = Predicate.isString(data.at) ? data.at : state.updatedAt;
  return { ...state, updatedAt, turn, ...changeBy(state, data) };
};

/** The state that a whole log leaves its session in. */
export const stateOf = (header: TranscriptHeader, entries: ReadonlyArray<LogEntry>): SessionState =>
  entries.reduce(reduce, initialState(header));
