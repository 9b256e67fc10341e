// A script that drives the bin, with a model on loopback that repeats the prompts.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { isKnown, report, scratch, steady } from "../app/common.ts";

const provider = createServer(async (request, response) => {
  const { messages } = (await json(request)) as { messages: Array<{ role: string; content: string }> };
  const prompts = messages.filter(({ role }) => role === "user").map(({ content }) => content);
  const send = (chunk: object) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  if (prompts[0] === "Refuse") return void response.writeHead(401).end('{ "error": { "message": "Bad key" } }');
  response.writeHead(200, { "content-type": "text/event-stream" });
  const say = () => send({ choices: [{ delta: { content: `${prompts.join(" + ")}\n` } }] });
  say();
  if (prompts[0] === "Go on") return void response.on("close", clearInterval.bind(null, setInterval(say, 50)));
  send({ choices: [{ delta: {}, finish_reason: "stop" }], usage: { prompt_tokens: 3, completion_tokens: 4 } });
  response.end("data: [DONE]\n\n");
}).listen(0, "127.0.0.1");
await once(provider, "listening");

const manifest = new URL(import.meta.resolve("turnwise/package.json"));
const { bin, version } = JSON.parse(readFileSync(manifest, "utf8"));
const [home, cwd] = [scratch(), scratch()];
const { PATH, TMPDIR } = process.env;
const env = { PATH, TMPDIR, HOME: home, LOCAL_API_KEY: "sk-0123456789abcdef", TURNWISE_TOKEN: "0123456789abcdef" };
const url = `http://127.0.0.1:${(provider.address() as AddressInfo).port}/v1`;
const model = ["--model", "local/echo", "--base-url", url, "--profile", "none"];

function start(...args: Array<string>) {
  const child = spawn(process.execPath, [fileURLToPath(new URL(bin.turnwise, manifest)), ...args], { cwd, env });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) child[name].on("data", (text) => (output[name] += text));
  const ended = once(child, "close").then(([code]) => ({ code, ...output }));
  const firstLine = () =>
    Promise.race([
      once(createInterface(child.stdout), "line").then(String),
      ended.then(({ stderr }) => Promise.reject(new Error(`turnwise ${args[0]} ended early: ${stderr}`))),
    ]);
  return { child, ended, firstLine };
}

async function run(args: Array<string>, input = "") {
  const { child, ended } = start(...args);
  child.stdin.on("error", () => {}).end(input);
  const { code, stdout, stderr } = await ended;
  return { code, stdout, error: /^([A-Z_]{6,}): /m.exec(stderr)?.[1] };
}

const lines = (text: string) => text.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []));

/** Each flag in a command's help: whether it takes a value, and its choices. */
async function flagsOf(command: string) {
  const { code, stdout } = await run([...command.split(" ").slice(1), "--help"]);
  const flags = [...stdout.matchAll(/^ +(--[\w-]+)(?:, (-\w))?( \S+)?(?:.*\(choices: (.*)\))?/gm)].flatMap(
    ([, name, short, value, choices]) => [
      ...[name, short].flatMap((flag) => (flag ? [[flag, value ? "takes a value" : "takes none"]] : [])),
      ...(choices?.split(", ").map((choice) => [`${name} ${choice}`, "is a choice"]) ?? []),
    ],
  );
  return { code, usage: stdout.includes(`  ${command} `), ...Object.fromEntries(flags) };
}

async function stopped(stop: (child: ReturnType<typeof start>["child"]) => unknown) {
  const { child, ended, firstLine } = start("run", ...model, "--store", scratch(), "Go on");
  await firstLine();
  stop(child);
  return (await ended).code;
}

const COMMANDS = [
  "",
  " run",
  " chat",
  " sessions list",
  " sessions show",
  " sessions delete",
  " doctor",
  " acp",
  " serve",
];

const behaviours: Record<string, () => Promise<unknown>> = {
  ...Object.fromEntries(COMMANDS.map((name) => [`turnwise${name} has its flags`, () => flagsOf(`turnwise${name}`)])),
  "--version and --completions print": async () => [
    (await run(["--version"])).stdout.includes(version),
    (await run(["--completions", "bash"])).stdout.includes("complete "),
  ],
  "a session is run, resumed, listed, shown and deleted, in the default store": async () => {
    const events = lines((await run(["run", ...model, "--json", "One"])).stdout).filter(isKnown);
    const id = events[0].sessionId;
    const store = ["--store", join(home, ".local/state/turnwise/sessions")];
    return steady({
      events,
      resumed: await run(["run", ...model, "--resume", id], "Two"),
      listed: lines((await run(["sessions", "list", "--json", ...store])).stdout),
      shown: lines((await run(["sessions", "show", id, "--json"])).stdout)
        .filter(isKnown)
        .map(({ type }) => type),
      deleted: await run(["sessions", "delete", id]),
      gone: await run(["sessions", "show", id]),
    });
  },
  "run adds standard input to the prompt, and stores in SQLite": async () => ({
    ...(await run(["run", ...model, "--stdin", "--store", "new.db", "--workdir", scratch(), "Review"], "this")),
    file: readFileSync(join(cwd, "new.db"), "latin1").slice(0, 15),
  }),
  "run starts an agent, with its arguments and variables": () =>
    run([
      ...["run", "--agent", fileURLToPath(new URL("../app/agent.mjs", import.meta.url)), "--allow-unsandboxed"],
      ...["--agent-arg=--loud", "--agent-arg", "Ada", "--agent-env", "GREETING=Hello", "--store", scratch(), "Hi"],
    ]),
  "run takes a workflow": async () => {
    const steps = [{ kind: "call-model", id: "say", model: "local/echo", profile: "none" }];
    writeFileSync(join(cwd, "flow.json"), JSON.stringify({ kind: "sequence", id: "flow", steps }));
    const { code, stdout } = await run([
      "run",
      ...model,
      "--store",
      scratch(),
      "--workflow",
      "flow.json",
      "--json",
      "Hi",
    ]);
    return { code, stepId: lines(stdout)[0].stepId, last: lines(stdout).at(-1) };
  },
  "chat takes a turn for each line": () => run(["chat", ...model, "--store", scratch()], "One\nTwo\n"),
  "doctor exits 0": async () => (await run(["doctor"])).code,
  "acp answers an editor": async () => {
    const { child, ended, firstLine } = start("acp", ...model, "--store", scratch());
    child.stdin.write('{ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": { "protocolVersion": 1 } }\n');
    const { protocolVersion, agentCapabilities } = JSON.parse(await firstLine()).result;
    child.stdin.end();
    return { protocolVersion, agentCapabilities, code: (await ended).code };
  },
  "serve prints its URL, and wants TURNWISE_TOKEN": async () => {
    const { child, ended, firstLine } = start(
      "serve",
      ...model,
      "--store",
      scratch(),
      "--host",
      "127.0.0.1",
      "--port",
      "0",
    );
    const sessions = `${await firstLine()}/sessions`;
    const headers = { authorization: `Bearer ${env.TURNWISE_TOKEN}` };
    const statuses = [(await fetch(sessions)).status, (await fetch(sessions, { headers })).status];
    child.kill("SIGTERM");
    return { statuses, code: (await ended).code };
  },
  "a failed turn exits 1": () => run(["run", ...model, "--store", scratch(), "Refuse"]),
  "--max-cost is refused where the cost is unknown": () =>
    run(["run", ...model, "--store", scratch(), "--max-cost", "1", "Hi"]),
  "a mistake exits 2": async () => [await run(["run", "--no-such-flag"]), await run(["serve", ...model, "--cluster"])],
  "SIGINT exits 130": () => stopped((child) => child.kill("SIGINT")),
  "SIGTERM exits 143": () => stopped((child) => child.kill("SIGTERM")),
  "SIGHUP exits 129": () => stopped((child) => child.kill("SIGHUP")),
  "a reader that goes away exits 141": () => stopped((child) => child.stdout.destroy()),
};

const seen: Record<string, unknown> = {};
for (const [name, observe] of Object.entries(behaviours)) seen[name] = await observe().catch(String);
provider.close().closeAllConnections();
report(seen);
