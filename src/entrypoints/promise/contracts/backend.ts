import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { EventOf, SessionEvent } from "../../../domain/session/events.ts";
import { brokenRule } from "../../../domain/session/invariants.ts";
import type { EmbedderTool } from "../../../domain/session/tools.ts";
import type { AgentSession, SessionBackend } from "../AgentSession.ts";
import { type AgentSessionOptions, createAgentSession, resumeAgentSession } from "../sessions.ts";
import { createMemoryTranscriptStore } from "../stores.ts";
import { casesOf, type ContractCase } from "./case.ts";

/** What the model behind a backend does next. */
export type ModelAction =
  /** Answers with this text, which ends the turn. */
  | { readonly say: string }
  /** Streams this text, and then nothing more. */
  | { readonly hang: string }
  /** Creates a file with the backend's own tool. `path` is absolute. */
  | { readonly write: { readonly path: string; readonly content: string } }
  /** Calls an embedder tool. */
  | { readonly call: { readonly name: string; readonly input: unknown } };

/** A backend whose model a contract case can script. */
export interface BackendSubject {
  readonly backend: SessionBackend;
  /** Replaces the script for the next turn. */
  readonly script: (actions: ReadonlyArray<ModelAction>) => void;
  /** All that the model was last shown, earlier turns included, as text. */
  readonly shown: () => string;
  readonly close?: (() => unknown) | undefined;
}

type Listener = (event: SessionEvent) => unknown;

interface Rig {
  readonly shown: () => string;
  /** A path in the workdir that does not exist yet. */
  readonly path: string;
  /** Opens the case's session: a new one the first time, and then by resuming it. */
  readonly open: (options?: Partial<AgentSessionOptions>) => Promise<AgentSession>;
  /** Runs a turn and checks the order of its events. */
  readonly turn: (
    session: AgentSession,
    text: string,
    actions: ReadonlyArray<ModelAction>,
    listener?: Listener,
  ) => Promise<Played>;
}

interface Played {
  readonly end: EventOf<"turn_end">;
  readonly of: <Type extends SessionEvent["type"]>(type: Type) => ReadonlyArray<EventOf<Type>>;
}

const DONE = { say: "Done." };

const answering =
  (session: AgentSession, decision: "allow" | "deny"): Listener =>
  (event) =>
    event.type === "approval_requested" && session.answer(event.requestId, { decision });

const decisions = ({ of }: Played): ReadonlyArray<string> =>
  of("approval_resolved").map(({ decision, decidedBy }) => `${decision} by ${decidedBy}`);

const lookup = (approval: "always" | "never", runs: Array<unknown>): EmbedderTool => ({
  name: "lookup",
  description: "Looks up an order.",
  inputSchema: { type: "object", properties: { id: { type: "number" } }, required: ["id"] },
  approval,
  run: (input) => {
    runs.push(input);
    return { content: "Shipped on Monday" };
  },
});

const behaviours: Record<string, (rig: Rig) => Promise<void>> = {
  "streams an answer and completes": async ({ open, turn }) => {
    const { of, end } = await turn(await open(), "Greet me", [{ say: "Héllo 😀" }]);
    assert.equal(
      of("text_delta")
        .map(({ text }) => text)
        .join(""),
      "Héllo 😀",
    );
    assert.deepEqual([end.status, end.output], ["completed", "Héllo 😀"]);
  },

  "shows the model its instructions and the earlier turns, after a resume too": async ({ open, turn, shown }) => {
    const options = { instructions: "Speak like a lighthouse keeper" };
    const first = await open(options);
    await turn(first, "The password is marzipan", [{ say: "Noted with care" }]);
    await first.close();
    const second = await open(options);
    assert.equal(second.lastTurn?.status, "completed");
    assert.equal((await turn(second, "What was it?", [DONE])).end.output, DONE.say);
    for (const text of [options.instructions, "marzipan", "Noted with care"]) assert.ok(shown().includes(text), text);
  },

  "under ask, writes only once it is allowed": async ({ open, turn, path }) => {
    const session = await open();
    const actions = [{ write: { path, content: "approved\n" } }, DONE];
    const denied = await turn(session, "Write it", actions, answering(session, "deny"));
    assert.deepEqual([decisions(denied), denied.end.status, existsSync(path)], [["deny by human"], "completed", false]);

    const allowed = await turn(session, "Try again", actions, (event) => {
      if (event.type === "approval_requested")
        assert.deepEqual([session.pending(), existsSync(path)], [[event], false]);
      answering(session, "allow")(event);
    });
    assert.deepEqual(decisions(allowed), ["allow by human"]);
    assert.equal(readFileSync(path, "utf8"), "approved\n");
  },

  "under full, writes without asking a person": async ({ open, turn, path }) => {
    const { of } = await turn(await open({ profile: "full" }), "Write it", [{ write: { path, content: "x\n" } }, DONE]);
    assert.equal(
      of("approval_requested").some(({ answerable }) => answerable),
      false,
    );
    assert.equal(readFileSync(path, "utf8"), "x\n");
  },

  "holds a deny rule under full": async ({ open, turn, path }) => {
    const session = await open({ profile: "full", permissions: { default: "allow", deny: [{ kind: "edit" }] } });
    const played = await turn(session, "Write it", [{ write: { path, content: "x\n" } }, DONE]);
    assert.deepEqual([decisions(played), existsSync(path)], [["deny by policy"], false]);
  },

  "cancels mid-stream, and then goes on": async ({ open, turn }) => {
    const session = await open();
    const { end } = await turn(
      session,
      "Talk",
      [{ hang: "Well, " }],
      (event) => event.type === "text_delta" && session.cancel(),
    );
    assert.deepEqual([end.status, end.output], ["cancelled", "Well, "]);
    assert.equal((await turn(session, "Again", [DONE])).end.output, DONE.say);
  },

  "cancels an open approval, and writes nothing": async ({ open, turn, path }) => {
    const session = await open();
    const played = await turn(session, "Write it", [{ write: { path, content: "x\n" } }, DONE], (event) => {
      if (event.type !== "approval_requested") return;
      session.cancel();
      assert.equal(session.answer(event.requestId, { decision: "allow" }), "cancelled");
    });
    assert.deepEqual([decisions(played), played.end.status], [["deny by cancelled"], "cancelled"]);
    await session.close();
    assert.equal(existsSync(path), false);
  },

  "runs an embedder tool once, with checked input and no approval": async ({ open, turn, shown }) => {
    const runs: Array<unknown> = [];
    const calls = [{ id: "seven" }, { id: 7 }].map((input) => ({ call: { name: "lookup", input } }));
    const played = await turn(await open({ tools: [lookup("never", runs)] }), "Look it up", [...calls, DONE]);
    assert.deepEqual([runs, decisions(played)], [[{ id: 7 }], []]);
    assert.equal(played.of("tool_call").at(-1)?.embedderTool, "lookup");
    assert.ok(shown().includes("Shipped on Monday"));
  },

  "asks before an embedder tool that wants it, even under full": async ({ open, turn }) => {
    const runs: Array<unknown> = [];
    const session = await open({ profile: "full", tools: [lookup("always", runs)] });
    const actions = [{ call: { name: "lookup", input: { id: 7 } } }, DONE];
    assert.deepEqual(decisions(await turn(session, "Look", actions, answering(session, "deny"))), ["deny by human"]);
    assert.deepEqual(runs, []);
    assert.deepEqual(decisions(await turn(session, "Again", actions, answering(session, "allow"))), ["allow by human"]);
    assert.deepEqual(runs, [{ id: 7 }]);
  },
};

/** What every backend must do behind the session API. `make` is called once a case. */
export const backendContract = (make: () => BackendSubject | Promise<BackendSubject>): ReadonlyArray<ContractCase> =>
  casesOf(async (defer): Promise<Rig> => {
    const workdir = realpathSync(mkdtempSync(join(tmpdir(), "turnwise-contract-")));
    defer(() => rmSync(workdir, { recursive: true, force: true }));
    const { backend, script, shown, close } = await make();
    defer(() => close?.());
    const transcriptStore = createMemoryTranscriptStore();
    let sessionId: string | undefined;

    const open: Rig["open"] = async (given) => {
      const options = { backend, workdir, transcriptStore, profile: "ask", ...given } as const;
      const session = await (sessionId ? resumeAgentSession(sessionId, options) : createAgentSession(options));
      defer(() => session.close());
      sessionId = session.id;
      return session;
    };

    const turn: Rig["turn"] = async (session, text, actions, listener) => {
      script(actions);
      const events: Array<SessionEvent> = [];
      for await (const event of session.send(text)) {
        events.push(event);
        await listener?.(event);
      }
      assert.equal(brokenRule(events), undefined);
      const of: Played["of"] = (type) => events.filter((event): event is EventOf<typeof type> => event.type === type);
      return { of, end: events.at(-1) as EventOf<"turn_end"> };
    };

    return { open, turn, shown, path: join(workdir, "note.txt") };
  }, behaviours);
