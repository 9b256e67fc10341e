import { nativeBackend } from "turnwise";

const backend = nativeBackend({
  model: "anthropic/claude-sonnet-5-5",
  credentials: { kind: "env" },
  sandbox: {
    writable: ["~/.cargo/registry"],
    readable: ["~/.ssh/known_hosts"],
    hidden: [".env"],
    network: ["index.crates.io", "*.example.com", "localhost:5432"],
  },
});
