import type { AgentSession } from "turnwise";
import { z } from "zod";

declare const session: AgentSession;

const output = z.object({ file: z.string(), line: z.number() });
for await (const event of session.send("Where is the bug?", { output })) {
  if (event.type === "turn_end") console.log(event.value ?? event.error);
}
