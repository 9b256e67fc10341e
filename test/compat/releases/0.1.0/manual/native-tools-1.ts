import { nativeBackend } from "turnwise";

const backend = nativeBackend({
  model: "anthropic/claude-sonnet-5-5",
  credentials: { kind: "env" },
  hostPorts: {
    runDeclaredCommand: { test: ["npm", "test"], lint: "npm run lint -- --quiet" },
    protectedPaths: { gitIgnorePatterns: [".env*", "*.pem"], projectStateDir: ".myapp" },
    commandInterceptor: {
      binary: "nice",
      intercept: (command) => (typeof command === "string" ? `nice ${command}` : ["nice", ...command]),
    },
  },
});
