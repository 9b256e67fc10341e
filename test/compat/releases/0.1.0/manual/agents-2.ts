import { acpBackend, claudeCode, customAcpAgent } from "turnwise";

acpBackend({ agent: claudeCode({ command: "/opt/agents/claude-agent-acp" }) });

acpBackend({
  agent: customAcpAgent({ agentId: "my-agent", command: "my-agent", args: ["--acp"], homeFiles: [".my-agent.json"] }),
});
