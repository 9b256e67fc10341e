/** Makes an element. A string child becomes a text node, so nothing that an agent says is ever parsed as HTML. */
export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

/** Spells out the characters that could hide or reorder what a person is about to approve. */
const visible = (text) =>
  text.replace(/(?![\t\n]|\r\n)[\p{Cc}\p{Cf}]/gu, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);

function diffView(diff) {
  const lines = visible(diff).replace(/\n$/, "").split("\n");
  const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
  const kindOf = (line, index) => (index < firstHunk ? "hunk" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]]);
  const rows = lines.map((line, index) => el("div", { className: kindOf(line, index) ?? "" }, line || " "));
  return el("pre", { className: "diff" }, ...rows);
}

const subjectOf = (input) =>
  [input?.command, input?.file_path, input?.pattern, input?.path].find((value) => typeof value === "string");

const ENDINGS = {
  cancelled: "Stopped.",
  timed_out: "The turn timed out.",
  interrupted: "The server went down during this turn.",
};
const UNANSWERED = { timeout: "Nobody answered in time", cancelled: "Cancelled", declined: "Declined" };

/** Draws a session's events into `root`, and returns the function that takes each. `answer` sends a reply. */
export function transcript(root, answer) {
  const calls = new Map();
  const cards = new Map();
  let runs = [];
  let plan;

  const add = (element) => root.appendChild(element);
  const note = (text, level = "info") => add(el("p", { className: `note ${level}` }, text));

  function stream({ type, round, text }) {
    let run = runs.at(-1);
    if (run?.element !== root.lastChild || run.type !== type || run.round !== round) {
      run = { type, round, element: add(el("p", { className: type === "text_delta" ? "agent" : "thinking" })) };
      runs.push(run);
    }
    run.element.append(text);
  }

  function card({ requestId, answerable }, label, title, body, controls) {
    const actions = el("fieldset", { className: "actions" }, ...(answerable ? controls : []));
    const heading = el("h2", {}, el("span", { className: "label" }, label), title);
    cards.set(requestId, {
      actions,
      element: add(el("section", { className: "card open" }, heading, ...body, actions)),
    });
  }

  async function reply(requestId, body) {
    const { actions } = cards.get(requestId);
    actions.disabled = true;
    await answer({ requestId, ...body });
    actions.disabled = false;
  }

  function settle(requestId, outcome, text) {
    const { element, actions } = cards.get(requestId) ?? {};
    element?.classList.replace("open", outcome);
    actions?.replaceChildren(el("span", { className: "outcome" }, text));
  }

  const handlers = {
    turn_start({ prompt }) {
      [runs, plan] = [[], undefined];
      add(el("p", { className: "user" }, prompt));
    },
    steer: ({ text }) => add(el("p", { className: "user" }, text)),
    text_delta: stream,
    thinking_delta: stream,
    stream_reset: ({ round }) => runs.filter((run) => run.round === round).forEach((run) => run.element.remove()),

    tool_call({ callId, name, input }) {
      const summary = el("summary", {}, el("b", {}, name), el("code", {}, subjectOf(input)));
      calls.set(callId, add(el("details", { className: "tool running" }, summary)));
    },
    tool_result({ callId, isError, preview }) {
      calls.get(callId)?.classList.replace("running", isError ? "failed" : "done");
      calls.get(callId)?.append(el("pre", {}, preview));
    },

    approval_requested(event) {
      const { requestId, title, command, diff, input, paths = [] } = event;
      const detail = command ?? (diff || input === undefined ? undefined : JSON.stringify(input, null, 2));
      const button = (text, decision, className) =>
        el("button", { className, onclick: () => reply(requestId, { decision }) }, text);
      const body = [
        // A diff names its own file.
        ...(diff && paths.length === 1 ? [] : paths).map((path) => el("p", { className: "path" }, visible(path))),
        detail && el("pre", {}, visible(detail)),
        diff && diffView(diff),
      ];
      card(event, "Approval", visible(title), body, [button("Deny", "deny", ""), button("Allow", "allow", "primary")]);
    },
    approval_resolved({ requestId, decision, decidedBy }) {
      const verdict = decision === "allow" ? "Allowed" : "Denied";
      const text = UNANSWERED[decidedBy] ?? (decidedBy === "human" ? verdict : `${verdict} (${decidedBy})`);
      settle(requestId, decision, text);
    },

    question(event) {
      const { requestId, text, choices = [] } = event;
      const input = el("input", { required: true, placeholder: "Your answer", ariaLabel: "Your answer" });
      const onsubmit = (submit) => {
        submit.preventDefault();
        void reply(requestId, { text: input.value });
      };
      const buttons = choices.map((text) => el("button", { onclick: () => reply(requestId, { text }) }, text));
      const form = el("form", { onsubmit }, input, el("button", { className: "primary" }, "Answer"));
      card(event, "Question", text, [], [...buttons, form]);
    },
    question_resolved: ({ requestId, outcome }) => settle(requestId, outcome, UNANSWERED[outcome] ?? "Answered"),

    plan({ entries }) {
      plan ??= add(el("ol", { className: "plan" }));
      plan.replaceChildren(
        ...entries.map(({ content, status }) => el("li", { className: status === "completed" ? "done" : "" }, content)),
      );
    },
    notice: ({ level, message }) => note(message, level),
    compaction: () => note("Earlier turns were summarised to make room."),
    turn_end({ status, error }) {
      if (error) note(error.message, "error");
      else if (status in ENDINGS) note(ENDINGS[status]);
    },
  };

  // A later release may add types of event.
  return (event) => handlers[event.type]?.(event);
}
