import { type AgentSession, nativeBackend } from "turnwise";

declare const session: AgentSession;

let limited = false;
for await (const event of session.send("Migrate the schema")) {
  if (event.type === "turn_end") limited = event.error?.code === "AGENT_SESSION_RATE_LIMITED";
}
if (limited) await session.handOff(nativeBackend({ model: "openai/gpt-5.5", credentials: { kind: "env" } }));
