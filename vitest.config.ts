import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

// Vitest's reporter needs this to print a failure, and Node 20 lacks it.
Map.groupBy ??= (items, keyOf) => {
  const groups = new Map();
  [...items].forEach((item, index) => {
    const key = keyOf(item, index);
    groups.set(key, [...(groups.get(key) ?? []), item]);
  });
  return groups;
};

// An example's own test imports the package by name, which would otherwise mean the last build.
const alias = [{ find: /^turnwise\/(\w+)$/, replacement: fileURLToPath(new URL("src/$1.ts", import.meta.url)) }];

export default defineConfig({
  test: {
    maxWorkers: "100%",
    projects: [
      {
        resolve: { alias },
        test: {
          name: "unit",
          include: ["test/**/*.test.ts", "examples/**/*.test.ts"],
          exclude: ["test/agents/**", "test/package/**", "**/*.slow.test.ts"],
          testTimeout: 30_000,
        },
      },
      // What takes long, or needs PostgreSQL or a browser. Keeping it apart holds `npm test` under two minutes.
      { test: { name: "slow", include: ["test/**/*.slow.test.ts"], testTimeout: 120_000, hookTimeout: 120_000 } },
      { test: { name: "package", include: ["test/package/*.test.ts"], testTimeout: 300_000, hookTimeout: 600_000 } },
      { test: { name: "agents", include: ["test/agents/*.test.ts"], testTimeout: 180_000, hookTimeout: 60_000 } },
    ],
  },
});
