import { AgentHarness, askUserForPermission, claudeCode, step } from "turnwise/steps";

declare function confirm(title: string): Promise<boolean>;

const harness = new AgentHarness();
const onPermissionRequest = askUserForPermission({ timeout: 60_000 });
const { result } = await harness.execute(
  step.acpAgent({ id: "fix", agent: claudeCode(), onPermissionRequest }),
  "Fix it",
);
void result.catch(console.error).finally(() => harness.close());

for await (const { requestId, title } of harness.permissionRequests()) {
  harness.resolvePermission({ requestId, decision: (await confirm(title)) ? "allow" : "deny" });
}
