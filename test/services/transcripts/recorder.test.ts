import * as Effect from "effect/Effect";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Secrets } from "../../../src/domain/permissions/secrets.ts";
import { createMemoryTranscriptStore } from "../../../src/index.ts";
import { collect, endOf, ofType, textOf } from "../../support/events.ts";
import { backendOf, deciding, scriptedSession } from "../../support/sessions.ts";

const SECRET = "s3cret-value-42";

describe("a known secret", () => {
  it("is masked wherever the chunks of a text fall", () => {
    const pieces = fc.array(fc.constantFrom("abababab", "abababab!", "ab", "a", "b", "!", " ", "xabababa"));
    fc.assert(
      fc.property(pieces, fc.infiniteStream(fc.integer({ min: 1, max: 12 })), (parts, sizes) => {
        const secrets = new Secrets();
        for (const value of ["abababab", "abababab!", "xabababa"]) secrets.add(value);
        const text = parts.join("");
        let [shown, held] = ["", ""];
        for (let at = 0; at < text.length;) {
          const [ready, rest] = secrets.split(held + text.slice(at, (at += sizes.next().value)));
          [shown, held] = [shown + ready, rest];
        }
        expect(shown + secrets.scrub(held)).toBe(secrets.scrub(text));
      }),
      { seed: 1, numRuns: 2000 },
    );
  });

  it("reaches neither events nor the transcript", async () => {
    let context;
    const backend = backendOf(
      (turn) =>
        Effect.sync(() => {
          for (const text of `Key ${SECRET}, then s3`) {
            turn.emit({ type: "text_delta", round: 0, text });
            turn.emit({ type: "agent_update", update: { [SECRET]: SECRET } });
          }
          turn.emit({
            type: "tool_call",
            callId: "1",
            name: "T",
            kind: "other",
            input: [`${"x".repeat(4090)}${SECRET}`],
          });
          context.save({ note: SECRET });
        }),
      (given) => (context = given).addSecret(SECRET),
    );
    const transcriptStore = createMemoryTranscriptStore();
    const session = await scriptedSession([], { backend, transcriptStore });
    const events = await collect(session.send(`Use ${SECRET}`));
    expect([textOf(events), endOf(events).output]).toEqual(["Key [REDACTED], then s3", "Key [REDACTED], then s3"]);
    expect(JSON.stringify([events, await transcriptStore.read(session.id)])).not.toContain("s3c");
  });
});

describe("display data", () => {
  async function show(tool, profile = "ask") {
    const session = await scriptedSession([[{ tool: { name: "T", ...tool } }]], { profile });
    const events = await collect(session.send("Go"), deciding(session, "allow"));
    return {
      ...ofType(events, "approval_requested")[0],
      ...ofType(events, "tool_call")[0],
      ...ofType(events, "tool_result")[0],
    };
  }

  it.for([
    ["GITHUB_TOKEN=abc123 make", "GITHUB_TOKEN=[REDACTED] make"],
    ['DB_PASSWORD="two words" make', "DB_PASSWORD=[REDACTED] make", "full"],
    ["curl -H 'Authorization: Bearer abc.def' x", "curl -H 'Authorization: Bearer [REDACTED]' x"],
    ["psql postgres://me:hunter2@db/app", "psql postgres://me:[REDACTED]@db/app"],
    [`use sk-ant-${"a".repeat(30)}`, "use [REDACTED]"],
    ["MY_TOKEN=$(cat file) make", "MY_TOKEN=$(cat file) make"],
    ["MONKEY=banana make", "MONKEY=banana make"],
  ])("masks %j", async ([command, masked, profile]) =>
    expect(await show({ kind: "execute", command, input: { command }, run: () => command }, profile)).toMatchObject({
      command: masked,
      input: { command: masked },
      preview: masked,
    }),
  );

  it("keeps shell syntax beside a secret only for a person to see, and masks a known token even then", async () => {
    const inputOf = async (tool) => {
      const session = await scriptedSession([[{ tool: { name: "T", ...tool } }]]);
      return ofType(await collect(session.send("Go"), deciding(session, "deny")), "approval_requested")[0].input;
    };
    const command = "DB_PASSWORD=hunter2; ls";
    expect(await inputOf({ command, input: { command } })).toEqual({ command: "DB_PASSWORD=[REDACTED] ls" });
    const script = `MY_TOKEN=ghp_${"a".repeat(30)};ls`;
    expect(await inputOf({ input: { script } })).toEqual({ script: "MY_TOKEN=[REDACTED];ls" });
  });

  it("masks fields by their names, and spells out what could drive a terminal", async () => {
    expect(await show({ input: { apiKey: "k", maxTokens: 5 }, command: "ls\r\u001b[2Krm \u202ex" })).toMatchObject({
      input: { apiKey: "[REDACTED]", maxTokens: 5 },
      command: "ls\\u000d\\u001b[2Krm \\u202ex",
    });
  });

  it("is capped, in size and in depth, and never inside a character", async () => {
    const deep = JSON.parse(`${"[".repeat(5000)}${"]".repeat(5000)}`);
    const { input, preview } = await show(
      {
        input: { deep, wide: Array(100_000).fill("abc") },
        run: () => "😀".repeat(100_000),
      },
      "full",
    );
    expect(JSON.stringify(input).length).toBeLessThan(70_000);
    expect(preview).toBe(`${"😀".repeat(1023)}…`);
  });
});
