import { test } from "node:test";
import type { PromiseTranscriptStore } from "turnwise";
import { storeContract } from "turnwise/testing";

declare function createEmptyStore(): Promise<PromiseTranscriptStore>;

for (const { name, run } of storeContract(createEmptyStore)) void test(name, run);
