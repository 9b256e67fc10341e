// A client of every route.
import { createMemoryTranscriptStore } from "turnwise";
import { startHttpServer } from "turnwise/server";
import { scriptedBackend } from "turnwise/testing";
import { all, isKnown, report, scratch, steady } from "../app/common.ts";

await using server = await startHttpServer({
  backend: scriptedBackend([
    [
      { tool: { name: "Bash", kind: "execute", command: "ls" } },
      { question: "Which?", choices: ["This"] },
      { question: "Why?" },
      { usage: { inputTokens: 3, outputTokens: 4, costUsd: 0.5 } },
    ],
    " Steered.",
    [{ hang: true }],
  ]),
  transcriptStore: createMemoryTranscriptStore(),
  session: { profile: "ask", workdir: scratch() },
  authorize: (request) => request.headers.get("authorization")?.replace("Bearer ", ""),
  maxBodyBytes: 1000,
});

const request = (route: string, body?: unknown, headers?: Record<string, string>) =>
  fetch(server.url + route.split(" ")[1], {
    method: route.split(" ")[0],
    headers: { authorization: "Bearer ada", ...(body ? { "content-type": "application/json" } : {}), ...headers },
    body: JSON.stringify(body),
  });

const seen: Record<string, unknown> = {};
async function see(name: string, ...args: Parameters<typeof request>) {
  const response = await request(...args);
  const body = JSON.parse((await response.text()) || "null");
  seen[name] = steady({ status: response.status, body });
  return body;
}

async function* eventsOf(response: Response) {
  let rest = "";
  for await (const text of response.body!.pipeThrough(new TextDecoderStream())) {
    const frames = (rest + text).split("\n\n");
    rest = frames.pop()!;
    for (const frame of frames) {
      const [id, data, name] = ["id", "data", "event"].map((key) => new RegExp(`^${key}: ?(.*)`, "m").exec(frame)?.[1]);
      // An EventSource gives `onmessage` only the frames that have no name.
      if (data && (name ?? "message") === "message") yield { id, event: JSON.parse(data) };
    }
  }
}

const { sessionId } = await see("a session is created", "POST /sessions");
const at = `/sessions/${sessionId}`;
const stream = await request(`GET ${at}/events`);
const live = eventsOf(stream);
async function next(type: string) {
  for (;;) {
    const { event } = (await live.next()).value!;
    if (event.type === type) return event;
  }
}
async function replay(query: string, headers?: Record<string, string>) {
  const frames = await all(eventsOf(await request(`GET ${at}/events?follow=false${query}`, undefined, headers)));
  return frames.filter(({ event }) => isKnown(event));
}

await see("a turn is started", `POST ${at}/turns`, { text: "Look" });
const { requestId } = await next("approval_requested");
await see("a session shows what waits", `GET ${at}`);
await see("a second turn is refused", `POST ${at}/turns`, { text: "More" });
await see("a turn is steered", `POST ${at}/steer`, { text: "Gently" });
await see("an answer of the wrong kind is refused", `POST ${at}/answers`, { requestId, text: "Yes" });
await see("an approval is answered", `POST ${at}/answers`, { requestId, decision: "allow", reason: "Safe" });
const ask = async () => (await next("question")).requestId;
await see("a question is answered", `POST ${at}/answers`, { requestId: await ask(), text: "This" });
await see("a question is declined", `POST ${at}/answers`, { requestId: await ask(), declined: true });
const { cursor } = await next("turn_end");
await see("an answer to no request is unknown", `POST ${at}/answers`, { requestId: "none", decision: "deny" });
await see("an idle session is not steered", `POST ${at}/steer`, { text: "Late" });

await request(`POST ${at}/turns`, { text: "Wait" });
await next("turn_start");
await see("a turn is cancelled", `POST ${at}/cancel`);
await next("turn_end");

const frames = await replay("");
seen["events are streamed, each with its cursor as id"] = {
  type: stream.headers.get("content-type")?.split(";")[0],
  idsAreCursors: frames.every(({ id, event }) => id === event.cursor),
  events: steady(frames.map(({ event }) => event)),
};
seen["events follow a cursor"] = [await replay(`&after=${cursor}`), await replay("", { "last-event-id": cursor })].map(
  (later) => later.map(({ event }) => event.type),
);
await see("sessions are listed", "GET /sessions");

const narrow = await see("a session is created with a narrower profile", "POST /sessions", { profile: "read" });
await see("a narrower profile is kept", `GET /sessions/${narrow.sessionId}`);
await see("a wider profile is refused", "POST /sessions", { profile: "full" });
await see("a stranger is refused", "GET /sessions", undefined, { authorization: "" });
await see("another owner finds no session", `GET ${at}`, undefined, { authorization: "Bearer bob" });
await see("a wrong body is refused", `POST ${at}/turns`, { text: 1 });
await see("a large body is refused", `POST ${at}/turns`, { text: "x".repeat(2000) });
await see("a body that is not JSON is refused", `POST ${at}/turns`, { text: "Hi" }, { "content-type": "text/plain" });
await see("an unknown route is refused", "GET /nowhere");
await see("a session is deleted", `DELETE ${at}`);
await see("a deleted session is gone", `GET ${at}`);
report(seen);
