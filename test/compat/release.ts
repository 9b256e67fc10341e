// Runs a release's programs on a built package: today's in the tests, and its own when it is frozen.
import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { promisify } from "node:util";

type Variables = Record<string, string | undefined>;

export const RELEASES = join(import.meta.dirname, "releases");

export const programsOf = (release: string) =>
  readdirSync(join(release, "programs")).map((name) => basename(name, ".ts"));

/** The output of a program, which gets a scratch home and no variable of this machine's but PATH. */
export async function node(args: ReadonlyArray<string>, variables?: Variables) {
  const home = mkdtempSync(join(tmpdir(), "turnwise-compat-"));
  const env = { PATH: process.env.PATH, HOME: home, TMPDIR: home, ...variables };
  try {
    return (await promisify(execFile)(process.execPath, args, { env, timeout: 110_000 })).stdout;
  } finally {
    rmSync(home, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** What a program saw, by the name of each behaviour. */
export const observe = async (release: string, program: string, variables: Variables) =>
  JSON.parse(await node([join(release, "programs", `${program}.ts`)], variables)) as Record<string, unknown>;

/** What the compiler says against a release's programs, examples and samples. */
export const compile = (release: string) =>
  node([join(import.meta.dirname, "../../node_modules/typescript/bin/tsc"), "-p", release]).catch(
    ({ stdout, message }) => stdout || message,
  );
