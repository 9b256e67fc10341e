import { AgentHarness, codex, step } from "turnwise/steps";

await using harness = new AgentHarness();
const { result } = await harness.execute(
  step.acpAgent({ id: "review", agent: codex(), profile: "read" }),
  "Review src/",
);
for await (const text of harness.getTextStream()) process.stdout.write(text);
await result;
