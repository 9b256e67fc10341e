import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import { expect, it } from "vitest";
import { makeFeed } from "../../../src/services/steps/feed.ts";

it("keeps a run of deltas as one, and gives each reader all of the text once", async () => {
  const feed = makeFeed();
  const say = (text: string, turnId = "a") =>
    feed.publish({ event: { type: "text_delta", round: 0, turnId, text } as any, items: [] });
  const reader = (name: string) =>
    Stream.toAsyncIterable(Stream.map(feed.read(name), ({ event }: any) => event.text))[Symbol.asyncIterator]();

  const end = feed.begin(true);
  const live = reader("live");
  say("one ");
  expect((await live.next()).value).toBe("one ");
  say("two ");
  say("three");
  say("other", "b");
  end();

  expect([await live.next(), await live.next(), await live.next()].map(({ value }) => value)).toEqual([
    "two three",
    "other",
    undefined,
  ]);
  const late = await Effect.runPromise(Stream.runCollect(feed.read("late")));
  expect(late.map(({ event }: any) => event.text)).toEqual(["one two three", "other"]);
});
