// Three users call the back end in app.ts. Ada reaches her cap, Bob goes on, and Eve has no key.
import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import type { SessionEvent } from "turnwise";
import { type Account, createApp } from "./app.ts";
import { provider } from "./provider.ts";

const servers: Array<Server> = [];

async function listen(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  servers.push(server);
  await once(server, "listening");
  const address = server.address();
  return `http://127.0.0.1:${typeof address === "object" && address?.port}`;
}

// A key of eight characters or more would be masked in the provider's answer.
const accounts = new Map<string, Account>([
  ["ada", { token: "token-of-ada", apiKey: "ada-k", capUsd: 0.05, spentUsd: 0 }],
  ["bob", { token: "token-of-bob", apiKey: "bob-k", capUsd: 1, spentUsd: 0 }],
  ["eve", { token: "token-of-eve", apiKey: undefined, capUsd: 1, spentUsd: 0 }],
]);
const app = await createApp(accounts, `${await listen(provider)}/v1`);
const url = await listen(app.node);

/** Asks one question in a new session, and returns the answer or the refusal. */
async function ask(user: string, text: string): Promise<string> {
  const headers = { authorization: `Bearer token-of-${user}`, "content-type": "application/json" };
  const post = (path: string, body: object) =>
    fetch(url + path, { method: "POST", headers, body: JSON.stringify(body) });
  const refusal = async (response: Response) => `${response.status} ${JSON.parse(await response.text()).message}`;

  const created = await post("/sessions", { metadata: { from: "example" } });
  if (!created.ok) return refusal(created);
  const session = `/sessions/${JSON.parse(await created.text()).sessionId}`;
  const started = await post(`${session}/turns`, { text });
  if (!started.ok) return refusal(started);

  const { body } = await fetch(`${url}${session}/events`, { headers });
  for await (const line of createInterface(Readable.from(body ?? []))) {
    if (!line.startsWith("data: ")) continue;
    const event: SessionEvent = JSON.parse(line.slice("data: ".length));
    if (event.type === "turn_end") return event.error?.message ?? event.output;
  }
  return "The stream ended early.";
}

for (const user of ["ada", "bob", "ada", "bob", "eve"]) console.log(`${user}: ${await ask(user, "Who pays?")}`);
await app.close();
for (const server of servers) server.close().closeAllConnections();
for (const [user, { spentUsd }] of accounts) console.log(`${user} owes $${spentUsd.toFixed(2)}`);
