import { readdirSync, rmSync } from "node:fs";
import { cp } from "node:fs/promises";
import { defineConfig, type Options } from "tsup";

// Declarations come from tsc, since tsup cannot drive TypeScript 7.
const shared = {
  format: "esm",
  target: "node20",
  splitting: true,
  removeNodeProtocol: false,
  silent: true,
} satisfies Options;

/** Each other file at the top of src/ is an entry of the package. */
const library: Options = {
  ...shared,
  entry: readdirSync("src")
    .filter((name) => name.endsWith(".ts") && name !== "bin.ts")
    .map((name) => `src/${name}`),
};

// Loading Effect module by module would take most of the bin's start-up, so it carries its own. Every package built on
// Effect goes in too, or it would bring a second copy.
const bundled = {
  ...shared,
  noExternal: [/^effect(\/|$)/, /^@effect\//],
  minifyWhitespace: true,
  minifySyntax: true,
} satisfies Options;

/** `bin.js` only reads the command line, with as little of Effect as that takes. What runs the commands is in `bin/`. */
export const bin = (outDir: string): Array<Options> => [
  {
    ...bundled,
    outDir,
    entry: ["src/bin.ts"],
    minify: true,
    esbuildPlugins: [
      {
        name: "commands",
        setup: (build) =>
          build.onResolve({ filter: /\/cli\/main\.ts$/ }, () => ({ path: "./bin/main.js", external: true })),
      },
    ],
  },
  {
    ...bundled,
    outDir: `${outDir}/bin`,
    entry: ["src/entrypoints/cli/main.ts"],
    // platform-node brings `ws`, which is CommonJS and requires Node's own modules.
    banner: { js: 'import{createRequire as $require}from"node:module";const require=$require(import.meta.url);' },
    onSuccess: async () => {
      for (const name of ["effect", "ws"]) await cp(`node_modules/${name}/LICENSE`, `${outDir}/bin/${name}.LICENSE`);
    },
  },
];

export default defineConfig(({ outDir = "dist" }) => {
  // The builds run side by side, so none may clean.
  rmSync(outDir, { recursive: true, force: true });
  return [library, ...bin(outDir)];
});
