import { onTestFinished } from "vitest";
import { createMemoryTranscriptStore, type SessionEvent } from "../../../src/index.ts";
import { type FetchHandler, startHttpServer } from "../../../src/server.ts";
import { type Script, scriptedBackend } from "../../../src/testing.ts";
import { tempDir } from "../../support/temp.ts";

/** The events of a response, checking on the way that each has its cursor as its id. */
async function* eventsOf(response: Response): AsyncGenerator<SessionEvent> {
  let rest = "";
  for await (const text of response.body!.pipeThrough(new TextDecoderStream())) {
    const frames = (rest + text).split("\n\n");
    rest = frames.pop()!;
    for (const frame of frames.filter((frame) => !frame.startsWith(":"))) {
      const [, id, data] = /^id: ([^\n]+)\ndata: ([^\n]+)$/.exec(frame) ?? [];
      const event = JSON.parse(data!);
      if (event.cursor !== id) throw new Error(`The id is not the cursor: ${frame}`);
      yield event;
    }
  }
}

/** Calls the API as its users do. */
export function clientOf(url: string, token: string | undefined, send: FetchHandler = fetch) {
  const request = (method: string, path: string, init: RequestInit = {}) =>
    send(
      new Request(url + path, {
        ...init,
        method,
        headers: { ...(token && { authorization: `Bearer ${token}` }), ...(init.headers as object) },
      }),
    );

  const call = async (method: string, path: string, body?: unknown) => {
    const json = { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
    const response = await request(method, path, body === undefined ? {} : json);
    const text = await response.text();
    return { status: response.status, body: text === "" ? undefined : JSON.parse(text) };
  };

  /** Follows a session. `until` returns what came since its last call, through the first event of a type. */
  const follow = async (path: string, lastEventId?: string) => {
    const response = await request("GET", `${path}/events`, {
      headers: lastEventId ? { "last-event-id": lastEventId } : {},
    });
    if (!response.ok) throw new Error(await response.text());
    const events = eventsOf(response);
    const until = async (type?: SessionEvent["type"]) => {
      const seen: Array<SessionEvent> = [];
      for (let next = await events.next(); !next.done; next = await events.next()) {
        seen.push(next.value);
        if (next.value.type === type) return seen;
      }
      if (type) throw new Error(`The stream ended before ${type}: ${JSON.stringify(seen)}`);
      return seen;
    };
    return { until, leave: () => events.return(undefined) };
  };

  return {
    request,
    call,
    follow,
    /** The path of a new session. */
    create: async (body?: unknown) => {
      const created = await call("POST", "/sessions", body);
      if (created.status !== 201) throw new Error(JSON.stringify(created));
      return `/sessions/${created.body.sessionId}`;
    },
    stored: async (path: string, query = "") => {
      const events: Array<SessionEvent> = [];
      for await (const event of eventsOf(await request("GET", `${path}/events?follow=false${query}`)))
        events.push(event);
      return events;
    },
  };
}

export const servingOptions = (script: Script) => ({
  backend: scriptedBackend(script),
  transcriptStore: createMemoryTranscriptStore(),
  session: { profile: "ask" as const, workdir: tempDir() },
});

/** A server on a scripted backend, and a client with its token. It closes when the test ends. */
export async function serve(script: Script, options: Partial<Parameters<typeof startHttpServer>[0]> = {}) {
  const server = await startHttpServer({ ...servingOptions(script), ...options });
  onTestFinished(() => server.close());
  return { server, ...clientOf(server.url, server.token) };
}
