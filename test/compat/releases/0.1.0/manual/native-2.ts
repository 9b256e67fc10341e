import { nativeBackend } from "turnwise";

const backend = nativeBackend({
  model: "ollama/qwen3:8b",
  catalogOverrides: [
    {
      provider: "ollama",
      baseUrl: "http://localhost:11434/v1",
      models: [{ id: "qwen3:8b", contextWindow: 40_000, price: { input: 0, output: 0 } }],
    },
  ],
});
