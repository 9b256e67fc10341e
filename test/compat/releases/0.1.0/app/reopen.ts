// Lists, reads and resumes each session of a stored history.
import { Effect, Layer, Stream } from "effect";
import { resumeAgentSession } from "turnwise";
import { type SessionSummary, Transcripts, type TranscriptStore } from "turnwise/effect";
import { createHttpHandler } from "turnwise/server";
import { brokenRule, scriptedModelBackend } from "turnwise/testing";
import { agree, all, clock, isKnown, report, scratch } from "./common.ts";
import { ACP_WORKDIR, agentBackend } from "./loopback.ts";

const FRUITS = ["apple", "banana", "cherry", "damson", "elderberry", "fig", "grape", "quince", "R0lGODlh"];
const fruitsIn = (sent: unknown) => FRUITS.filter((fruit) => new RegExp(`\\b${fruit}\\b`).test(JSON.stringify(sent)));

const usage = { inputTokens: 100, outputTokens: 10 };
const model = () =>
  scriptedModelBackend([{ text: "Done.", usage }], { price: { input: 3, output: 15 }, allowUnsandboxed: true });

export async function reopen(transcriptStore: Layer.Layer<TranscriptStore, unknown>) {
  const read = <A>(use: (transcripts: Transcripts["Service"]) => Effect.Effect<A, unknown>) =>
    Effect.runPromise(Effect.provide(Transcripts.use(use), Layer.provide(Transcripts.layer, transcriptStore)));

  async function resume({ sessionId, backend }: SessionSummary, cursor: string | undefined) {
    const [native, heard] = [model(), [] as Array<unknown>];
    const session = await resumeAgentSession(sessionId, {
      ...(backend === "native"
        ? { backend: native, workdir: scratch(), tools: [clock] }
        : { backend: agentBackend(0.75, () => {}, heard), workdir: ACP_WORKDIR }),
      transcriptStore,
      profile: "ask",
    });
    const before = { lastTurn: session.lastTurn?.status, spent: session.spent };
    await agree(session, "And now?");
    const events = await all(session.events());
    const later = await all(session.events({ after: cursor }));
    await session.close();
    const { turns, lastTurn, unfinishedTurnId, costUsd } = await read(({ describe }) => describe(sessionId));
    return {
      before,
      remembered: fruitsIn([native.requests[0]?.messages, heard]),
      restored: native.requests[0]?.effort ?? heard.filter((one) => typeof one === "string"),
      brokenRule: brokenRule(events) ?? null,
      afterTheLastCursor: later.flatMap((event) => (event.type === "turn_end" ? [event.status, event.output] : [])),
      after: { turns, lastTurn: lastTurn?.status, unfinished: unfinishedTurnId !== undefined, costUsd },
    };
  }

  const ids = await read(({ list }) => list);
  const seen: Record<string, unknown> = { "every session is listed": ids };

  const server = await createHttpHandler({
    backend: model(),
    transcriptStore,
    session: { profile: "full", workdir: scratch() },
    authorize: (request) => request.headers.get("owner") ?? undefined,
  });
  const listFor = async (owner: string) =>
    (await server.fetch(new Request("http://localhost/sessions", { headers: { owner } }))).json();
  seen["a served session keeps its owner and its profile"] = { ada: await listFor("ada"), bob: await listFor("bob") };
  await server.close();

  for (const id of ids) {
    const name = id.length === 36 ? "served" : id;
    const summary = await read(({ describe }) => describe(id));
    const events = (await read(({ events }) => Stream.runCollect(events(id)))).filter(
      (event) => isKnown(event) || event.type === "notice",
    );
    seen[`${name} opens whole`] = [summary, ...events];
    seen[`${name} resumes and takes a turn`] = await resume(summary, events.at(-1)?.cursor).catch(String);
  }
  report(seen);
}
