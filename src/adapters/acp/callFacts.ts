/**
 * What is known about a tool call. ACP lets a message replace a field, but agents send empty and partial ones: opencode's
 * permission request has no input for a call whose update had all of it. So messages only add to what is known.
 */
import * as Predicate from "effect/Predicate";
import { unifiedDiff } from "../../domain/changes/diff.ts";
import type { ToolKind } from "../../domain/session/events.ts";
import type { ToolCall } from "../../domain/permissions/permissions.ts";
import { at, stringAt } from "./json.ts";
import { type CallFields, readDiffs, readLocations } from "./wire.ts";

/** All that an agent has said about what a call will do. */
export interface CallFacts {
  name?: string | undefined;
  title?: string | undefined;
  kind?: ToolKind | undefined;
  input?: unknown;
  command?: string | undefined;
  /** The agent's own words about the call. */
  description?: string | undefined;
  readonly paths: Set<string>;
  /** The latest changes to each file. */
  readonly diffs: Map<string, ReturnType<typeof readDiffs>>;
}

/** Nothing known yet. */
export const noFacts = (): CallFacts => ({ paths: new Set(), diffs: new Map() });

/** The text among a call's content. */
export const textOf = (content: CallFields["content"] = []): string =>
  content.flatMap((item) => stringAt(item, "content", "text") ?? []).join("\n");

const commandIn = (input: unknown): string | undefined => {
  const command = at(input, "command") ?? at(input, "cmd");
  return Array.isArray(command) ? command.join(" ") : stringAt(command);
};

const isBlank = (input: unknown): boolean =>
  input === undefined || input === "" || (Predicate.isObjectOrArray(input) && Object.keys(input).length === 0);

const mergeInput = (earlier: unknown, later: unknown): unknown => {
  if (isBlank(later)) return earlier ?? later;
  if (!Predicate.isObject(earlier) || !Predicate.isObject(later)) return later;
  const said = Object.entries(later).filter(([name, value]) => value !== null || !Object.hasOwn(earlier, name));
  return { ...earlier, ...Object.fromEntries(said) };
};

/** Adds one message to `facts`. Where both have something to say, the message wins. */
export const learn = (facts: CallFacts, { name, title, kind, rawInput, content, locations }: CallFields): void => {
  facts.name = name || facts.name;
  facts.title = title || facts.title;
  // `other` is the protocol's default.
  facts.kind = kind === "other" ? (facts.kind ?? kind) : (kind ?? facts.kind);
  facts.input = mergeInput(facts.input, rawInput);
  facts.command = commandIn(rawInput) || facts.command;
  facts.description = textOf(content) || facts.description;
  const diffs = readDiffs(content);
  for (const { path } of [...readLocations(locations), ...diffs]) facts.paths.add(path);
  for (const { path } of diffs) facts.diffs.set(path, []);
  for (const diff of diffs) facts.diffs.get(diff.path)?.push(diff);
};

/** The best name that a call has. */
export const nameOf = ({ name, title, kind }: CallFacts): string => name ?? title ?? kind ?? "tool";

/** The call as an approval shows it. */
export const describe = (callId: string | undefined, facts: CallFacts): ToolCall => {
  const { command, description, input, kind = "other", paths, title } = facts;
  const diffs = [...facts.diffs.values()].flat();
  return {
    callId,
    name: nameOf(facts),
    kind,
    title: title ?? nameOf(facts),
    // Gemini CLI sends no input, and says only in words where a command will run.
    rawInput: input ?? (description && { description }),
    command: command ?? (kind === "execute" ? title : undefined),
    paths: paths.size === 0 ? undefined : [...paths],
    diff:
      diffs.map(({ path, oldText = "", newText = "" }) => unifiedDiff(path, oldText, newText)).join("") || undefined,
  };
};
