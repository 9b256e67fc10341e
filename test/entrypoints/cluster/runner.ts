// One runner, serving until its stdin ends. It prints its URL, and answers the prompt "who" with its pid.
import { once } from "node:events";
import * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import * as ManagedRuntime from "effect/ManagedRuntime";
import { ClusterHub } from "../../../src/cluster.ts";
import { Sessions } from "../../../src/effect.ts";
import { HttpServer } from "../../../src/server.ts";
import { PostgresStore } from "../../../src/sql.ts";
import { MemoryHost, scriptedBackend } from "../../../src/testing.ts";

const options = JSON.parse(process.argv[2]);
const TURNS = {
  who: () => String(process.pid),
  edit: () => [{ text: "Before " }, { tool: { name: "Edit", input: { path: "a.txt" } } }, { text: "after" }],
  talk: () => [{ text: "Unsaved" }, { hang: true }],
  long: () => "😀 ".repeat(300_000),
};

const runtime = ManagedRuntime.make(
  HttpServer.layer({ authorize: (request) => request.headers.get("authorization") }).pipe(
    Layer.provide(ClusterHub.layer({ ...options, session: { profile: "ask", workdir: "/work" } })),
    Layer.provide(Sessions.layer),
    Layer.provide([
      scriptedBackend((prompt) => TURNS[prompt]?.() ?? prompt),
      PostgresStore.layer(options.url),
      MemoryHost.layer,
    ]),
    Layer.provideMerge(Layer.succeed(Logger.LogToStderr, true)),
  ),
);
console.log((await runtime.runPromise(HttpServer)).url);
await once(process.stdin.resume(), "end");
await runtime.dispose();
