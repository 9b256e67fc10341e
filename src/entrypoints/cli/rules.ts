// The rules of `--allow` and `--deny`: KIND, or KIND:TEXT.
import * as Schema from "effect/Schema";
import { type BeforeToolCall, isDenied, type PermissionRule } from "../../domain/permissions/permissions.ts";
import { ToolKind } from "../../domain/session/events.ts";

/** Whether a call of this kind changes files. */
export const isEdit = (kind: ToolKind): boolean => kind === "edit" || kind === "delete" || kind === "move";

const RULE = new RegExp(`^(${ToolKind.literals.join("|")})(?::\\s*(\\S.*))?$`);

/** A rule as it is typed. */
export const RuleText = Schema.String.check(
  Schema.makeFilter(
    (text) =>
      RULE.test(text) ||
      `${JSON.stringify(text)} is not KIND or KIND:TEXT, as in "execute:npm test". The kinds are ${ToolKind.literals.join(", ")}`,
  ),
);

const ruleOf = (typed: string, titleOf: (text: string) => RegExp): PermissionRule => {
  const [, kind, text] = RULE.exec(typed) ?? [];
  return { kind: Schema.decodeUnknownSync(ToolKind)(kind), title: text === undefined ? text : titleOf(text.trim()) };
};

const patternOf = (text: string): string =>
  text
    .split(/\*+/)
    .map((piece) => piece.replace(/[\\^$.+?()[\]{}|]/g, "\\$&"))
    .join(".*");

/** An allow rule errs toward asking: its text is the whole title. */
export const allowRule = (typed: string): PermissionRule => ruleOf(typed, (text) => new RegExp(`^${patternOf(text)}$`));

/** A deny rule errs toward denying: its text is any part of the title or command, in any case and with any spacing. */
const denyRule = (typed: string): PermissionRule =>
  ruleOf(typed, (text) => new RegExp(patternOf(text.replace(/^[\s*]+|[\s*]+$/g, "")).replace(/\s+/g, "\\s+"), "is"));

/**
 * Holds the deny rules. As `permissions` they would have `full` deny everything else, and a default of `allow` beside
 * them would stay when a client of `acp` or `serve` narrows the profile to `ask`.
 */
export const denying = (typed: ReadonlyArray<string>): BeforeToolCall | undefined => {
  if (typed.length === 0) return undefined;
  const rules = typed.map((text) => ({ text, policy: { deny: [denyRule(text)] } }));
  return (call) => {
    const rule = rules.find(({ policy }) => isDenied(policy, call));
    return rule && { decision: "deny", reason: `The user's deny rule "${rule.text}" forbids this call.` };
  };
};
