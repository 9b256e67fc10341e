#!/usr/bin/env node
// An ACP agent for the command line. It answers with its arguments and its GREETING variable.
import { Readable, Writable } from "node:stream";
import { agent, ndJsonStream } from "@agentclientprotocol/sdk";

agent({ name: "echo" })
  .onRequest("initialize", () => ({ protocolVersion: 1 }))
  .onRequest("session/new", () => ({ sessionId: "echo" }))
  .onRequest("session/prompt", async ({ client }) => {
    const content = { type: "text", text: [process.env.GREETING, ...process.argv.slice(2)].join(" ") };
    await client.notify("session/update", {
      sessionId: "echo",
      update: { sessionUpdate: "agent_message_chunk", content },
    });
    return { stopReason: "end_turn" };
  })
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
