import { nativeBackend } from "turnwise";

declare const token: string;

const backend = nativeBackend({
  model: "anthropic/claude-sonnet-5-5",
  credentials: { kind: "env" },
  mcpServers: [
    { name: "notes", command: "/usr/local/bin/notes-mcp", args: ["--stdio"] },
    {
      type: "http",
      name: "tracker",
      url: "https://mcp.example.com/mcp",
      headers: [{ name: "Authorization", value: `Bearer ${token}` }],
    },
  ],
});
