// Measures turnwise against its peers, and fails if a target is missed. docs/performance.md has the method.
//   npm run bench -- [--runs 9] [--only <pattern>] [--profile <directory>] [--smoke]
import assert from "node:assert/strict";
import { execSync, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, loadavg, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { ROWS, UNITS } from "./rows.mjs";

const DEADLINE_MS = 180_000;

const { values: flags } = parseArgs({
  options: {
    runs: { type: "string", default: "9" },
    only: { type: "string", default: "" },
    profile: { type: "string" },
    // Our side alone, with tiny counts and no targets.
    smoke: { type: "boolean" },
  },
});
const runs = Number(flags.runs);
const postgresUrl = process.env.POSTGRES_URL;
const chosen = ROWS.filter(({ name }) => new RegExp(flags.only, "i").test(name));
// Only Linux tells a process what its children have used.
const supported = chosen.filter(({ work }) => work !== "checkpoint" || process.platform === "linux");
const possible = supported.filter(({ store }) => store !== "postgres" || postgresUrl);
if (possible.length < supported.length)
  console.error("The PostgreSQL rows are left out: POSTGRES_URL names no server.");
const rows = possible.map((row) =>
  flags.smoke ? { ...row, count: 3, peer: undefined, ratio: undefined, limit: undefined } : row,
);
assert.ok(runs >= 1 && rows.length > 0, "--runs must be at least 1, and --only must match a row.");

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

function installPeers() {
  try {
    execSync("npm ls", { cwd: here("peers"), stdio: "ignore" });
  } catch {
    execSync("npm ci --ignore-scripts --no-audit --no-fund", { cwd: here("peers"), stdio: "inherit" });
  }
}

/** One measurement in a new process, which gets an empty home and none of this one's environment but `PATH`. */
async function measure(host, row, origin) {
  const home = mkdtempSync(join(tmpdir(), "turnwise-bench-"));
  const agent = [process.execPath, here("agent.mjs")];
  const job = { ...row, host, agent, origin, postgresUrl, apiKey: "sk-scripted-0123456789abcdef" };
  const name = `${row.name} ${host.slice(0, -4)}`.replace(/\W+/g, "-");
  const profiling = flags.profile
    ? ["--cpu-prof", `--cpu-prof-dir=${resolve(flags.profile)}`, `--cpu-prof-name=${name}.cpuprofile`]
    : [];
  const child = fork(here("measure.mjs"), [JSON.stringify(job)], {
    cwd: home,
    env: { PATH: process.env.PATH, HOME: home, DO_NOT_TRACK: "1" },
    execArgv: ["--expose-gc", ...profiling],
    timeout: DEADLINE_MS,
  });
  let figures;
  child.once("message", (message) => (figures = message));
  await once(child, "close");
  rmSync(home, { recursive: true, force: true });
  assert.ok(figures, `${host} failed at "${row.name}".`);
  return figures.map((figure) => figure / UNITS[row.unit]);
}

/** Our figure and the one that it is held against. The two hosts take turns to go first. */
async function sample(row, run, origin) {
  const hosts = ["./turnwise.mjs", ...(row.peer ? [`./peers/${row.peer}.mjs`] : [])];
  const figures = {};
  for (const host of run % 2 ? hosts.toReversed() : hosts) figures[host] = await measure(host, row, origin);
  return hosts.flatMap((host) => figures[host]);
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function summarise({ unit, peer, against = peer, ratio, limit }, samples) {
  const show = (figure) => `${Number(figure.toPrecision(3))} ${unit}`;
  const [ours, theirs] = [0, 1].map((side) => median(samples.map((pair) => pair[side])));
  const ratios = samples.map(([ours, theirs]) => ours / theirs);
  return {
    turnwise: show(ours),
    ...(against && {
      against: `${against}, ${show(theirs)}`,
      ratio: `${(ours / theirs).toFixed(2)}x`,
      "single runs": `${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)}`,
    }),
    ...(ratio && { target: `${ratio}x`, met: ours <= ratio * theirs }),
    ...(limit && { target: show(limit), met: ours <= limit }),
  };
}

if (rows.some(({ peer }) => peer)) installPeers();
const model = fork(here("model.mjs"));
const [origin] = await once(model, "message");
const samples = rows.map(() => []);
for (let run = 0; run < runs; run++) {
  console.error(`Run ${run + 1} of ${runs}, load average ${loadavg()[0].toFixed(1)}`);
  for (const [index, row] of rows.entries())
    if (run === 0 || !row.once) samples[index].push(await sample(row, run, origin));
}
model.disconnect();

const table = Object.fromEntries(rows.map((row, index) => [row.name, summarise(row, samples[index])]));
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}. Every answer was right.`);
console.table(table);
if (Object.values(table).some(({ met }) => met === false)) process.exitCode = 1;
