import * as Effect from "effect/Effect";
import { expect, it } from "vitest";
import { decodeAddresses } from "../../../src/entrypoints/cluster/options.ts";

const decode = (options) => Effect.runSync(decodeAddresses({ url: "", ...options }));

it("keeps to loopback unless it is told otherwise", () => {
  expect(decode({}).bound).toEqual({ host: "127.0.0.1", port: 0 });
});

it("takes names and IPv6 addresses, and binds another address than it announces", () => {
  expect(decode({ address: "runner-1.internal:4100", listen: "[::]:4200" })).toEqual({
    announced: { host: "runner-1.internal", port: 4100 },
    bound: { host: "::", port: 4200 },
  });
});

it.for([
  [{ address: "4100" }, "Expected host:port"],
  [{ address: "a:65536" }, "Expected host:port"],
  [{ address: "http://a:4100" }, "Expected host:port"],
  [{ listen: "a" }, "listen address"],
  [{ address: "0.0.0.0:4100" }, "cannot connect"],
  [{ address: "[::]:4100" }, "cannot connect"],
  [{ address: "a:4100", listen: "0.0.0.0:0" }, "port 0"],
])("refuses %j", ([options, reason]) => {
  expect(() => decode(options)).toThrow(
    expect.objectContaining({ code: "AGENT_SESSION_INVALID_OPTIONS", message: expect.stringContaining(reason) }),
  );
});
