import { claudeCode, step } from "turnwise/steps";

const session = { keepAlive: "run", reuse: "bug" } as const;
const investigate = step.acpAgent({ id: "investigate", agent: claudeCode(), session });
const fix = step.acpAgent({
  id: "fix",
  agent: claudeCode(),
  session,
  prompt: "Now fix it.",
  permissions: { allow: [{ kind: "edit" }] },
});
step.sequence({ id: "bug", steps: [investigate, fix] });
