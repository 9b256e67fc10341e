import type * as Stream from "effect/Stream";
import { isDelta, isSameRun } from "../../domain/session/events.ts";
import type { Item } from "../../domain/workflow/items.ts";
import { TextRun } from "../../domain/session/textRun.ts";
import { makeFollowers } from "../followers.ts";
import type { StepEvent } from "./Step.ts";

/** What a step publishes: an event, and the items that it completes. */
export interface FeedEntry {
  readonly event: StepEvent;
  readonly items: ReadonlyArray<Item>;
}

/** Entries form a chain, so a reader costs no copy and what nobody can still read is let go. */
interface FeedNode {
  entry?: FeedEntry | "idle";
  /** The text of all the deltas that were merged into this node. `entry` is the latest of them. */
  readonly text?: TextRun;
  next?: FeedNode;
}

/** The last node that a reader has passed, and how much of its text there was then. */
interface Cursor {
  readonly node: FeedNode;
  readonly offset: number;
}

const endOf = (node: FeedNode): Cursor => ({ node, offset: node.text?.length ?? 0 });

const continues = ({ event: before }: FeedEntry, { event }: FeedEntry): boolean =>
  isDelta(before) && isDelta(event) && before.turnId === event.turnId && isSameRun(before, event);

/** A node's text from `offset` on, as one delta. */
const textFrom = ({ entry, text }: FeedNode, offset: number): ReadonlyArray<FeedEntry> =>
  typeof entry === "object" && text !== undefined && offset < text.length
    ? [{ ...entry, event: { ...entry.event, text: text.slice(offset) } as StepEvent }]
    : [];

/** How long a stream of a harness lasts. */
export interface FeedOptions {
  /** Go on through later runs, until the harness closes. */
  readonly follow?: boolean | undefined;
}

/** What the runs of one harness publish. */
export interface Feed {
  readonly publish: (entry: FeedEntry) => void;
  /** Marks a run as begun, and returns the function that ends it. A `detached` one can be read after its end. */
  readonly begin: (detached: boolean) => () => void;
  /**
   * The runs in progress from their start, else a detached one that no `reader` of this name has had, else the next.
   * The cursor is fixed by this call, not by the first pull.
   */
  readonly read: (reader: string, options?: FeedOptions) => Stream.Stream<FeedEntry>;
  readonly close: () => void;
}

/** Makes an empty feed. */
export const makeFeed = (): Feed => {
  const followers = makeFollowers();
  const running = new Set<{ readonly from: Cursor }>();
  let last: FeedNode = {};
  let detached: { readonly from: Cursor; readonly readers: Set<string> } | undefined;
  let closed = false;

  const add = (entry: FeedEntry | "idle"): void => {
    if (entry !== "idle" && isDelta(entry.event) && entry.items.length === 0) {
      if (last.text && typeof last.entry === "object" && continues(last.entry, entry)) last.entry = entry;
      else last = last.next = { entry, text: new TextRun() };
      last.text?.append(entry.event.text);
    } else last = last.next = { entry };
    followers.wake();
  };

  const startFor = (reader: string): Cursor => {
    const [oldest] = running;
    const unread = detached?.readers.has(reader) === false ? detached.from : undefined;
    detached?.readers.add(reader);
    return oldest?.from ?? unread ?? endOf(last);
  };

  return {
    publish: add,
    begin: (isDetached) => {
      const run = { from: endOf(last) };
      detached = isDetached ? { from: run.from, readers: new Set() } : undefined;
      running.add(run);
      return () => {
        running.delete(run);
        if (running.size === 0) add("idle");
      };
    },
    read: (reader, { follow = false } = {}) => {
      let passed = startFor(reader);
      let over = false;
      const take = (): Array<FeedEntry> => {
        let { node } = passed;
        const entries = [...textFrom(node, passed.offset)];
        while (!over && node.next?.entry !== undefined) {
          const { entry } = node.next;
          node = node.next;
          if (entry === "idle") over = !follow;
          else entries.push(...(node.text ? textFrom(node, 0) : [entry]));
        }
        passed = endOf(node);
        return entries;
      };
      return followers.follow(take, () => over || closed);
    },
    close: () => {
      closed = true;
      followers.wake();
    },
  };
};
