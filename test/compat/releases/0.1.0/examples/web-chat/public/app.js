import { connect } from "./api.js";
import { el, transcript } from "./transcript.js";

const $ = (id) => document.getElementById(id);
const fromUrl = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

let api;
/** What the open session's events add up to. */
let state;

/** Runs an action, and shows why if it fails. */
async function attempt(action) {
  $("problem").textContent = "";
  try {
    await action();
  } catch (error) {
    if (error.name === "AbortError") return;
    $("problem").textContent = error.status === 401 ? "Open the link that the server printed." : error.message;
  }
}

function render() {
  const { title, running, waiting, connected, tokens, costUsd, unpriced } = state;
  const status = !connected ? "Reconnecting" : waiting > 0 ? "Waiting for you" : running ? "Working" : "Ready";
  $("title").textContent = title ?? "New session";
  $("status").textContent = $("status").dataset.status = status;
  $("tokens").textContent = `${tokens.toLocaleString("en")} tokens`;
  // Tokens without a price are not free, so the sum is then only a floor.
  $("cost").textContent = unpriced && costUsd === 0 ? "Cost unknown" : `${unpriced ? "≥ " : ""}$${costUsd.toFixed(4)}`;
  $("stop").hidden = !running;
  $("send").textContent = running ? "Steer" : "Send";
  $("text").placeholder = running ? "Add to what the agent is doing" : "Ask the agent to do something";
}

function tally(event) {
  const { type } = event;
  if (type === "turn_start") state.title ??= event.prompt;
  if (type === "turn_start" || type === "turn_end") state.running = type === "turn_start";
  if (type === "approval_requested" || type === "question") state.waiting++;
  if (type === "approval_resolved" || type === "question_resolved") state.waiting--;
  if (type === "usage") {
    const tokens = event.inputTokens + event.outputTokens + (event.cacheRead ?? 0) + (event.cacheWrite ?? 0);
    state.tokens += tokens;
    if (event.costSource !== "unpriced") state.costUsd += event.costUsd;
    else if (tokens > 0) state.unpriced = true;
  }
}

async function listSessions() {
  const { sessions } = await api.call("GET", "sessions");
  const link = ({ sessionId, title = "New session", updatedAt }) =>
    el(
      "a",
      { href: `#session=${sessionId}`, ariaCurrent: sessionId === state.sessionId ? "page" : null },
      el("span", {}, title),
      el("time", {}, new Date(updatedAt).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })),
    );
  $("sessions").replaceChildren(...sessions.map(link));
}

/** Shows the session that the URL names, from its first event. */
function open() {
  if (fromUrl("token")) {
    sessionStorage.setItem("token", fromUrl("token"));
    history.replaceState(null, "", location.pathname);
  }
  api = connect(sessionStorage.getItem("token") ?? "");
  state?.leave.abort();
  const sessionId = fromUrl("session") && encodeURIComponent(fromUrl("session"));
  state = { sessionId, leave: new AbortController(), connected: true, waiting: 0, tokens: 0, costUsd: 0 };
  $("transcript").replaceChildren();
  render();
  void attempt(listSessions);
  if (!sessionId) return;

  const draw = transcript($("transcript"), (reply) =>
    attempt(() => api.call("POST", `sessions/${sessionId}/answers`, reply)),
  );
  void attempt(() =>
    api.follow(sessionId, {
      signal: state.leave.signal,
      onConnection(connected) {
        state.connected = connected;
        render();
      },
      onEvent(event) {
        const wasUntitled = state.title === undefined;
        draw(event);
        tally(event);
        render();
        if (wasUntitled && state.title !== undefined) void attempt(listSessions);
      },
    }),
  );
}

async function send(text) {
  if (!state.sessionId) {
    const { sessionId } = await api.call("POST", "sessions");
    history.pushState(null, "", `#session=${sessionId}`);
    open();
  }
  const path = `sessions/${state.sessionId}`;
  // The turn can end while the text is on its way, and then it starts the next one.
  const steered = state.running && (await api.call("POST", `${path}/steer`, { text })).result !== "no_turn";
  if (!steered) await api.call("POST", `${path}/turns`, { text });
  if ($("text").value === text) $("text").value = "";
}

$("composer").onsubmit = async (event) => {
  event.preventDefault();
  $("send").disabled = true;
  await attempt(() => send($("text").value));
  $("send").disabled = false;
};
$("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("send").click();
};
$("stop").onclick = () => attempt(() => api.call("POST", `sessions/${state.sessionId}/cancel`));
addEventListener("hashchange", open);
open();
