import { nativeBackend } from "turnwise";

declare function failingTests(signal: AbortSignal): Promise<string | undefined>;

const backend = nativeBackend({
  model: "openai/gpt-5.5[high]",
  credentials: { kind: "env" },
  maxRounds: 50,
  loopHandlers: {
    beforeTurnEnd: async (_, { signal }) => {
      const failures = await failingTests(signal);
      return failures === undefined ? undefined : { followUp: `These tests still fail:\n${failures}` };
    },
  },
});
