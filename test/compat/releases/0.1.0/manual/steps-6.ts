import { readFile } from "node:fs/promises";
import { AgentHarness, claudeCode, createAcpAgentRegistry, hydrateWorkflow, parseWorkflow } from "turnwise/steps";

const document = parseWorkflow(await readFile("fix.json", "utf8"));
const workflow = hydrateWorkflow(document, { acpAgents: createAcpAgentRegistry(claudeCode()) });
await new AgentHarness({ workdir: "/srv/project" }).run(workflow, "Login fails.");
