// A typed workflow: a model triages, then two agents work side by side. Model and agents are scripted here.
import { AgentHarness, callModel, defineAcpAgent, loopbackTransport, step } from "turnwise/steps";
import { ScriptedModel } from "turnwise/testing";
import { z } from "zod";

const saying = (agentId: string, text: string) =>
  defineAcpAgent({
    agentId,
    transport: loopbackTransport((connection) => ({
      initialize: ({ protocolVersion }) => ({ protocolVersion }),
      newSession: () => ({ sessionId: agentId }),
      async prompt({ sessionId }) {
        const content = { type: "text", text } as const;
        await connection.sessionUpdate({ sessionId, update: { sessionUpdate: "agent_message_chunk", content } });
        return { stopReason: "end_turn" };
      },
    })),
  });

const Triage = z.object({ file: z.string() });
type Triage = z.infer<typeof Triage>;

const workflow = step.sequence({
  id: "bug",
  steps: [
    callModel({ id: "triage", model: "scripted/model", profile: "none", output: Triage }),
    step.parallel({
      id: "work",
      steps: [
        step.acpAgent({ id: "fix", agent: saying("coder", "Fixed."), prompt: ({ file }: Triage) => `Fix ${file}` }),
        step.acpAgent({ id: "test", agent: saying("tester", "Tested."), prompt: ({ file }: Triage) => `Test ${file}` }),
      ],
    }),
  ],
});

const harness = new AgentHarness({ services: ScriptedModel.layer(['{ "file": "auth.ts" }']) });
const [fix, test]: [string, string] = await harness.run(workflow, "Login fails.");
console.log(fix, test);
