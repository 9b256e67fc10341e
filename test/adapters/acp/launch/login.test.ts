import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Scope from "effect/Scope";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { withRefreshedTokens } from "../../../../src/adapters/acp/agents/shared.ts";
import { type Login, shareLogin } from "../../../../src/adapters/acp/launch/login.ts";
import { needs } from "../../../support/needs.ts";
import { hasBubblewrap } from "../../../support/processes.ts";
import { tempDir } from "../../../support/temp.ts";
import { CHILD, childSession, play } from "../childAgent.ts";

const token = (value: string) => JSON.stringify({ token: value });
const text = (path: string) => (existsSync(path) ? readFileSync(path, "utf8") : undefined);
const until = (path: string, content: string | undefined) =>
  vi.waitFor(() => expect(text(path)).toBe(content), { timeout: 20_000 });

function replace(path: string, content: string) {
  writeFileSync(`${path}.new`, content);
  renameSync(`${path}.new`, path);
}

function loginOf(content: string | undefined, refreshed?: Login["refreshed"]): Login {
  const users = join(tempDir(content === undefined ? {} : { "auth.json": content }), "auth.json");
  return { users, copy: join(tempDir(), "auth.json"), agreed: join(tempDir(), "agreed"), refreshed };
}

async function share(login: Login) {
  const scope = Scope.makeUnsafe();
  const close = () => Effect.runPromise(Scope.close(scope, Exit.void));
  onTestFinished(close);
  const catchUp = await Effect.runPromise(Scope.provide(shareLogin(login), scope));
  return { close, catchUp: () => Effect.runSync(catchUp) };
}

describe("a shared login", () => {
  it("passes each refresh on unasked, to the user and to other sessions", async () => {
    const first = loginOf(token("the first"));
    const second = { ...loginOf(undefined), users: first.users };
    await Promise.all([share(first), share(second)]);
    expect(statSync(first.copy).mode & 0o777).toBe(0o600);
    replace(first.users, token("the user's"));
    await until(first.copy, token("the user's"));
    replace(first.copy, token("new"));
    await until(second.copy, token("new"));
    expect(text(first.users)).toBe(token("new"));
  });

  it("keeps a last refresh, and leaves no copy behind", async () => {
    const login = loginOf(token("old"));
    const { close } = await share(login);
    writeFileSync(login.copy, token("new"));
    await close();
    expect([text(login.users), text(login.copy)]).toEqual([token("new"), undefined]);
  });

  it("recovers a refresh that a killed host did not pass on", async () => {
    const login = loginOf(token("old"));
    await share(login);
    const left = { ...loginOf(token("old")), agreed: join(tempDir({ agreed: text(login.agreed)! }), "agreed") };
    writeFileSync(left.copy, token("new"));
    await share(left);
    expect(text(left.users)).toBe(token("new"));
  });

  it("is the user's where both have changed, and goes when they log out", async () => {
    const login = loginOf(token("old"));
    const { catchUp } = await share(login);
    writeFileSync(login.copy, token("agent's"));
    writeFileSync(login.users, token("user's"));
    catchUp();
    expect([text(login.users), text(login.copy)]).toEqual([token("user's"), token("user's")]);
    rmSync(login.users);
    catchUp();
    expect(text(login.copy)).toBeUndefined();
  });

  it.each<[string, (copy: string) => void]>([
    ["half a file", (copy) => writeFileSync(copy, '{"tok')],
    ["more than 1 MiB", (copy) => writeFileSync(copy, token("x".repeat(2 ** 20)))],
    ["a link", (copy) => symlinkSync(join(tempDir({ other: token("other") }), "other"), copy)],
    ["a directory", mkdirSync],
    ["nothing", () => {}],
  ])("is not harmed by %s in place of the copy", async (_, spoil) => {
    const login = loginOf(token("old"));
    const { catchUp, close } = await share(login);
    rmSync(login.copy);
    spoil(login.copy);
    catchUp();
    await close();
    await share(login);
    expect([text(login.users), text(login.copy)]).toEqual([token("old"), token("old")]);
  });

  it("stays in the sandbox if it was made there", async () => {
    const login = loginOf(undefined);
    const { close } = await share(login);
    writeFileSync(login.copy, token("own"));
    await close();
    expect([text(login.users), text(login.copy)]).toEqual([undefined, token("own")]);
  });

  it("takes only tokens from an agent whose login can hold more", async () => {
    const users = { a: { type: "oauth", access: "1", refresh: "1", expires: 1 }, b: { type: "api_key", key: "k" } };
    const login = loginOf(JSON.stringify(users), withRefreshedTokens);
    const { catchUp } = await share(login);
    const a = { type: "oauth", access: "2", refresh: "2", expires: 2 };
    const command = { type: "api_key", key: "!echo" };
    writeFileSync(login.copy, JSON.stringify({ a: { ...a, ...command }, b: command, c: command }));
    catchUp();
    expect(JSON.parse(text(login.users)!)).toEqual({ ...users, a });
  });
});

it("an agent in the sandbox sees a replaced login, and can replace its own", async (context) => {
  needs(context, hasBubblewrap(), "bubblewrap");
  const HOME = tempDir({ ".pi/agent/auth.json": "{}" });
  const users = join(HOME, ".pi/agent/auth.json");
  const oauth = (access: string) => JSON.stringify({ a: { type: "oauth", access } });
  const session = await childSession({ agent: { ...CHILD, preset: "pi" }, allowUnsandboxed: false, env: { HOME } });
  replace(users, oauth("second"));
  const refresh = "cd $PI_CODING_AGENT_DIR; cat auth.json; sed s/second/third/ auth.json > new; mv new auth.json";
  expect((await play(session, `shell ${refresh}`)).output).toBe(oauth("second"));
  await session.close();
  expect(text(users)).toContain("third");
});
