import { describe, expect, it } from "vitest";
import { accessTo } from "../../../src/domain/permissions/paths.ts";
import type { SandboxOptions } from "../../../src/domain/permissions/sandbox.ts";
import { type Side, stricterOf } from "../../../src/domain/permissions/stricter.ts";

const workdir = "/home/work";

/** With one secret store and one protected path, each of which only its own name opens. */
function side(options: SandboxOptions): Side {
  const { readable = [], writable = [], hidden = [], network = false } = options;
  const policy = {
    workdir,
    network,
    readable: [workdir, ...readable],
    writable: [workdir, ...writable],
    hidden: [...hidden, ...["/home/.ssh"].filter((path) => ![...readable, ...writable].includes(path))],
    protected: ["/home/work/.agents"].filter((path) => !writable.includes(path)),
  };
  return { options, policy };
}

function expectEitherWay(a: SandboxOptions, b: SandboxOptions, expected: SandboxOptions) {
  const unordered = (options: SandboxOptions) =>
    Object.entries(options)
      .map(([name, value]) => [name, Array.isArray(value) ? new Set(value) : value] as const)
      .toSorted(([x], [y]) => x.localeCompare(y));
  expect(unordered(stricterOf(side(a), side(b)))).toEqual(unordered(expected));
  expect(unordered(stricterOf(side(b), side(a)))).toEqual(unordered(expected));
}

describe("the stricter of two sandboxes", () => {
  it("takes a field that only one has, known or not", () => {
    const later = { network: true, quota: 5 };
    expectEitherWay(later, { writable: ["/data"], network: undefined }, { ...later, writable: ["/data"] });
  });

  it("hides what either hides, and is strict if either is", () => {
    expectEitherWay(
      { hidden: ["/a", "/b"], strict: true },
      { hidden: ["/b", "/c"], strict: false },
      { hidden: ["/a", "/b", "/c"], strict: true },
    );
  });

  it.each([
    [true, false, false],
    [true, true, true],
    [["a.example"], false, false],
    [["a.example"], true, ["a.example"]],
    [["a.example"], ["b.example"], false],
    [
      ["*.a.example"],
      ["a.example", "xa.example", "API.a.example", "*.b.a.example"],
      ["api.a.example", "*.b.a.example"],
    ],
    [["*.a.example:443"], ["x.a.example", "y.a.example:80"], ["x.a.example:443"]],
    [
      ["localhost", "[::1]"],
      ["localhost:5432", "[::1]:80"],
      ["localhost:5432", "[::1]:80"],
    ],
  ])("of the networks %j and %j reaches %j", (a, b, network) => {
    expectEitherWay({ network: a }, { network: b }, { network });
  });

  it("has the smaller /tmp", () => {
    expectEitherWay({ tmpBytes: 5 }, { tmpBytes: 9 }, { tmpBytes: 5 });
    expectEitherWay({ tmpBytes: 5 }, { tmpBytes: false }, { tmpBytes: 5 });
    expectEitherWay({}, { tmpBytes: false }, { tmpBytes: false });
  });

  it("writes only where both do", () => {
    expectEitherWay({ writable: ["/data", "/a"] }, { writable: ["/data/out", "/ab"] }, { writable: ["/data/out"] });
    expectEitherWay({ writable: ["/data"] }, { writable: [] }, { writable: [] });
  });

  it("opens a secret store or a protected path only if both do", () => {
    const [store, agents] = ["/home/.ssh", "/home/work/.agents"];
    const exact = { readable: [store], writable: [agents] };
    expectEitherWay({ readable: ["/home"], writable: [workdir] }, exact, { readable: ["/home"], writable: [workdir] });
    expectEitherWay(exact, exact, exact);
  });

  it("lets neither open what the other hides, and each keep its own exceptions", () => {
    expectEitherWay(
      { hidden: ["/s"] },
      { readable: ["/s/key"], writable: ["/s"] },
      { hidden: ["/s"], readable: [], writable: [] },
    );
    const excepted = { hidden: ["/home"], readable: ["/home/.cargo"] };
    const inWorkdir = { writable: ["/home/work/.agents"] };
    expectEitherWay(excepted, inWorkdir, { ...excepted, ...inWorkdir });
  });

  it("never allows more than either, over every small pair", () => {
    const paths = ["/home", "/home/.ssh", "/home/.ssh/config", "/home/work/.agents"];
    const lists = [[], ...paths.map((path) => [path])];
    const sides = lists.flatMap((hidden) =>
      lists.flatMap((readable) => lists.map((writable) => side({ hidden, readable, writable }))),
    );
    const rank = ({ policy }: Side, path: string) =>
      ({ hidden: 0, private: 0, protected: 1, readable: 1, writable: 2 })[accessTo(policy, path)];
    const wider = sides.flatMap((a, index) =>
      sides.slice(index).flatMap((b) => {
        const both = side(stricterOf(a, b));
        const path = paths.find((each) => rank(both, each) > Math.min(rank(a, each), rank(b, each)));
        return path === undefined ? [] : [{ a: a.options, b: b.options, path }];
      }),
    );
    expect(wider.slice(0, 3)).toEqual([]);
  });
});
