import { acpBackend, nativeBackend } from "turnwise";

acpBackend({ agent: "claude" }); // with Claude Code's own login, or ANTHROPIC_API_KEY
nativeBackend({ model: "anthropic/claude-sonnet-5-5", credentials: { kind: "env" } });
