/** A client of the HTTP API. A refusal is thrown with its `status` and the server's message. */
export function connect(token) {
  async function request(path, { headers, ...init }) {
    const response = await fetch(path, { ...init, headers: { authorization: `Bearer ${token}`, ...headers } });
    if (response.ok) return response;
    const { message } = await response.json().catch(() => ({ message: response.statusText }));
    throw Object.assign(new Error(message), { status: response.status });
  }

  async function call(method, path, body) {
    const headers = { "content-type": "application/json" };
    const text = await (await request(path, { method, headers, body: JSON.stringify(body) })).text();
    return text === "" ? undefined : JSON.parse(text);
  }

  /** Reads a session's events until `signal` aborts. It uses fetch, since an EventSource cannot send a token. */
  async function follow(sessionId, { signal, onEvent, onConnection }) {
    let cursor = "";
    while (!signal.aborted) {
      try {
        const { body } = await request(`sessions/${sessionId}/events`, {
          signal,
          headers: { "last-event-id": cursor },
        });
        onConnection(true);
        const reader = body.pipeThrough(new TextDecoderStream()).getReader();
        let rest = "";
        for (let read = await reader.read(); !read.done && !signal.aborted; read = await reader.read()) {
          const lines = read.value.split("\n");
          lines[0] = rest + lines[0];
          rest = lines.pop();
          for (const line of lines.filter((line) => line.startsWith("data: "))) {
            const event = JSON.parse(line.slice("data: ".length));
            cursor = event.cursor;
            onEvent(event);
          }
        }
      } catch (error) {
        if ([400, 401, 403, 404].includes(error.status)) throw error;
      }
      if (signal.aborted) return;
      onConnection(false);
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }

  return { call, follow };
}
