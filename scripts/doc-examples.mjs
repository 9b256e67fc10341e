// Finds the programs under `@example` in the source's comments.
import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const src = fileURLToPath(new URL("../src/", import.meta.url));

/** Each has its `file`, the `line` of its first line, its `code`, and the `output` that its `// => ` comments promise. */
export const docExamples = () =>
  readdirSync(src, { recursive: true })
    .filter((file) => file.endsWith(".ts"))
    .flatMap((file) => {
      const text = readFileSync(src + file, "utf8");
      return Array.from(text.matchAll(/@example\n *\* ```ts\n([^]*?)^ *\* ```/gm), (match) => {
        const code = match[1].replaceAll(/^ *\* ?/gm, "");
        const output = Array.from(code.matchAll(/\/\/ => (.*\n)/g), ([, line]) => line).join("");
        return { file, line: text.slice(0, match.index).split("\n").length + 2, code, output };
      });
    });
