import type { ToolCallPart } from "../../domain/model/modelMessage.ts";
import type { ModelListener, ModelRequest } from "../../ports/Model.ts";
import { bareCalls, CALL_MARKS, markedCalls } from "./textCalls.ts";

/** Qwen and DeepSeek, Magistral, and Kimi. */
const THINKING = [
  ["<think>", "</think>"],
  ["[THINK]", "[/THINK]"],
  ["◁think▷", "◁/think▷"],
] as const;
const BARE_CALLS = ['{"name"', '[{"name"', '{"type":"function"'].flatMap((start) => [
  start,
  `\`\`\`${start}`,
  `\`\`\`json${start}`,
]);
/** More white space than this before a tag is not waited out. */
const MAX_OPENING = 256;

/** Sorts a reply's text, as it streams, into thinking, words and tool calls. */
export interface TagReader {
  readonly add: (delta: string) => void;
  /** Hands on what is held. It returns the calls that end the reply, or `unclear` for some that may be only talked about. */
  readonly end: (takeCalls: boolean) => ReadonlyArray<ToolCallPart> | "unclear";
}

/** Where the first of `marks` starts in `text`, or else where an ending starts that more text could make one. */
const find = (text: string, marks: ReadonlyArray<string>): { readonly at: number; readonly whole: boolean } => {
  for (const { index: at } of text.matchAll(/[<[◁]/g)) {
    if (marks.some((mark) => text.startsWith(mark, at))) return { at, whole: true };
    if (marks.some((mark) => text.length - at < mark.length && mark.startsWith(text.slice(at))))
      return { at, whole: false };
  }
  return { at: text.length, whole: false };
};

/** Follows Markdown from one piece of a text to the next, and says whether it now is inside code or a quotation. */
const followQuoting = () => {
  let [fenced, inline, quoted] = [false, false, false];
  return (text: string): boolean => {
    for (const [mark] of text.matchAll(/```|`|\n[ \t]{0,3}>|\n/g)) {
      if (mark === "```") fenced = !fenced;
      else if (mark === "`") inline = !inline;
      else [inline, quoted] = [false, mark !== "\n"];
    }
    return fenced || inline || quoted;
  };
};

/** Thinking counts only at the very start of a reply, and calls only at its very end. Elsewhere a tag is text. */
export const readTags = (out: Pick<ModelListener, "text" | "thinking">, tools: ModelRequest["tools"]): TagReader => {
  const marks = tools.length > 0 ? CALL_MARKS : [];
  let stage: "opening" | "thinking" | "words" | "marked" | "bare" = "opening";
  let close = "";
  let held = "";
  /** What has been said since the last mark. */
  let said = "\n";
  const isQuoting = followQuoting();

  const take = (length: number) => {
    const taken = held.slice(0, length);
    held = held.slice(length);
    return taken;
  };
  const say = (text: string) => {
    said += text;
    if (text !== "") out.text(text);
  };

  const open = () => {
    const start = held.trimStart();
    // What parts thinking from the answer belongs to neither.
    if (close !== "") held = start;
    const tag = THINKING.find(([mark]) => start.startsWith(mark));
    if (tag) return void ([stage, close, held] = ["thinking", tag[1], start.slice(tag[0].length)]);
    const squeezed = start.slice(0, MAX_OPENING).replace(/\s/g, "");
    const bare = tools.length > 0 ? BARE_CALLS : [];
    if (bare.some((form) => squeezed.startsWith(form))) return void (stage = "bare");
    const undecided =
      THINKING.some(([mark]) => mark.startsWith(start)) || bare.some((form) => form.startsWith(squeezed));
    if (!undecided || held.length > MAX_OPENING) stage = "words";
  };

  const think = () => {
    const { at, whole } = find(held, [close]);
    if (at > 0) out.thinking(take(at));
    if (whole) [stage, held] = ["opening", held.slice(close.length)];
  };

  const speak = () => {
    while (stage === "words") {
      const { at, whole } = find(held, marks);
      say(take(at));
      if (!whole) return;
      const quoted = isQuoting(said);
      said = "";
      if (quoted) say(take(1));
      else stage = "marked";
    }
  };

  const add = (delta: string) => {
    held += delta;
    for (let before; before !== stage;) {
      before = stage;
      if (stage === "opening") open();
      else if (stage === "thinking") think();
      else if (stage === "words") speak();
    }
  };

  const end: TagReader["end"] = (takeCalls) => {
    const rest = take(held.length);
    const marked = takeCalls && stage === "marked";
    const calls = marked ? markedCalls(rest) : takeCalls && stage === "bare" ? bareCalls(rest, tools) : undefined;
    if (calls) return calls.map((call) => ({ type: "tool_call", callId: "call", ...call }));
    if (stage !== "thinking") say(rest);
    else if (rest !== "") out.thinking(rest);
    return marked ? "unclear" : [];
  };

  return { add, end };
};
