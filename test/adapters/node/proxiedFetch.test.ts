import { expect, onTestFinished, test, vi } from "vitest";
import { nativeBackend, type NativeBackendOptions } from "../../../src/index.ts";
import { endOf, noticesOf } from "../../support/events.ts";
import { openSession, strictServer } from "../../support/models/sessions.ts";
import { startProxy } from "../../support/proxy.ts";
import { oddServer, withServers } from "../native/tools/mcp/servers.ts";

/** One turn on a model at `origin`, with these variables. `PROXY` in a value stands for the proxy's address. */
async function turnWith(
  variables: Record<string, string>,
  origin = "http://model.test",
  options?: Partial<NativeBackendOptions>,
) {
  const [proxy, server] = [await startProxy(), await strictServer()];
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value.replace("PROXY", proxy.address));
  const catalogOverrides = [{ provider: "local", baseUrl: `${server.url.replace("http://127.0.0.1", origin)}/v1` }];
  const { send } = await openSession(nativeBackend({ model: "local/small", catalogOverrides, ...options }));
  const events = await send();
  return { events, end: endOf(events), seen: proxy.seen };
}

test.each([
  [{ HTTP_PROXY: "http://PROXY" }, 1],
  [{ http_proxy: "PROXY" }, 1],
  [{ HTTP_PROXY: "http://PROXY", NO_PROXY: "other.test" }, 1],
  [{ HTTP_PROXY: "http://PROXY", NO_PROXY: "other.test, .test" }, 0],
  [{ HTTPS_PROXY: "http://PROXY" }, 0],
  [{ HTTP_PROXY: "" }, 0],
])("with %j, %i requests go through the proxy", async (variables, count) => {
  const { end, seen } = await turnWith(variables);
  expect([end.status, seen.length]).toEqual(["completed", count]);
});

test("a model on this machine is reached directly", async () => {
  const { end, seen } = await turnWith({ HTTP_PROXY: "http://PROXY" }, "http://localhost");
  expect([end.status, seen]).toEqual(["completed", []]);
});

test("HTTPS asks for a tunnel with the proxy's login, and a refusal ends the turn at once", async () => {
  const { events, end, seen } = await turnWith({ HTTPS_PROXY: "http://me:p%40ssword@PROXY" }, "https://model.test");
  expect(seen).toEqual([{ target: expect.stringMatching(/^model\.test:\d+$/), login: `Basic ${btoa("me:p@ssword")}` }]);
  expect([noticesOf(events), end.error?.message]).toEqual([[], expect.stringContaining("407")]);
});

test("a proxy variable that is no URL is named at once, without its value", async () => {
  const { events, end } = await turnWith({ HTTP_PROXY: "http://me:password@[" });
  expect([noticesOf(events), end.error?.message]).toEqual([[], expect.stringContaining("HTTP_PROXY is not")]);
  expect(end.error?.message).not.toContain("password");
});

test("the fetch option wins over the variables", async () => {
  const { end, seen } = await turnWith({ HTTP_PROXY: "http://PROXY" }, undefined, { fetch });
  expect([end.status, seen]).toEqual(["completed", []]);
});

test("a global fetch that was replaced still sees each request", async () => {
  const spy = vi.spyOn(globalThis, "fetch");
  onTestFinished(() => spy.mockRestore());
  const { seen } = await turnWith({ HTTP_PROXY: "http://PROXY" });
  expect([spy.mock.calls.length, seen.length]).toEqual([1, 1]);
});

test("an MCP server is reached through the proxy too", async () => {
  const [proxy, odd] = [await startProxy(), await oddServer()];
  vi.stubEnv("HTTP_PROXY", proxy.address);
  const { offered } = await withServers([{ ...odd.entry, url: odd.entry.url.replace("127.0.0.1", "mcp.test") }]);
  expect(await offered()).toEqual([expect.stringMatching(/__go$/)]);
  expect(proxy.seen.length).toBeGreaterThanOrEqual(odd.received.length);
});
