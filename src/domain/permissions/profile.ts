import * as Schema from "effect/Schema";

/** What a session may do, from narrowest to widest. */
export const Profile = Schema.Literals(["none", "read", "ask", "full"]);
export type Profile = typeof Profile.Type;

/** Whether the profile forbids every side effect. */
export const isReadOnly = (profile: Profile): profile is "none" | "read" => profile === "none" || profile === "read";

/** The narrower of two profiles. */
export const narrowest = (a: Profile, b: Profile): Profile =>
  Profile.literals.indexOf(a) <= Profile.literals.indexOf(b) ? a : b;

/** Who holds a promise: the sandbox, turnwise's own code, the agent's co-operation, or nobody. */
export type EnforcedBy = "os" | "host" | "agent" | "none";

/** What stands behind a session's limits. */
export interface Enforcement {
  /** Direct file writes. */
  readonly writes: EnforcedBy;
  readonly approvals: EnforcedBy;
  readonly network: EnforcedBy;
}
