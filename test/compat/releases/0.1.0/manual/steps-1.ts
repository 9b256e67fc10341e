import { AgentHarness, callModel, claudeCode, step } from "turnwise/steps";
import { z } from "zod";

const Triage = z.object({ file: z.string(), cause: z.string() });

const workflow = step.sequence({
  id: "bug",
  steps: [
    callModel({ id: "triage", model: "openai/gpt-5.5", profile: "read", output: Triage }),
    step.acpAgent({
      id: "fix",
      agent: claudeCode(),
      prompt: ({ file, cause }: z.infer<typeof Triage>) => `Fix ${file}: ${cause}`,
      permissions: { allow: [{ kind: "edit" }] },
    }),
  ],
});

await using harness = new AgentHarness({ workdir: "/srv/project", native: { credentials: { kind: "env" } } });
console.log(await harness.run(workflow, "Login fails after midnight."));
