import type { SessionEvent, ToolKind } from "../../domain/session/events.ts";
import { warn } from "./exit.ts";
import { NO_TERMINAL } from "./person.ts";
import { isEdit } from "./rules.ts";

/** Follows a run, to say at its end if none of its edits was allowed. Its exit code and its answer may both hide that. */
export const watchEdits = (): { readonly see: (event: SessionEvent) => void; readonly report: () => void } => {
  const open = new Map<string, ToolKind>();
  /** The kinds that were denied only for want of a person. */
  const unasked = new Set<ToolKind>();
  const count = { allow: 0, deny: 0 };
  return {
    see: (event) => {
      if (event.type === "approval_requested" && isEdit(event.kind)) open.set(event.requestId, event.kind);
      if (event.type !== "approval_resolved") return;
      const kind = open.get(event.requestId);
      open.delete(event.requestId);
      if (kind === undefined || event.decidedBy === "cancelled") return;
      count[event.decision]++;
      if (event.reason === NO_TERMINAL.reason) unasked.add(kind);
    },
    report: () => {
      if (count.deny === 0 || count.allow > 0) return;
      const flags = Array.from(unasked, (kind) => `--allow ${kind}`).join(" ");
      const denied = count.deny === 1 ? "The run's only edit was denied." : `All ${count.deny} edits were denied.`;
      warn(denied + (flags && ` With no terminal to ask on, edits need ${flags}.`));
    },
  };
};
