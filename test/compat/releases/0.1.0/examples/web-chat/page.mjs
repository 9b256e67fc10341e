import { readFile } from "node:fs/promises";

const FILES = new Map([
  ["/", ["index.html", "text/html"]],
  ["/style.css", ["style.css", "text/css"]],
  ["/app.js", ["app.js", "text/javascript"]],
  ["/api.js", ["api.js", "text/javascript"]],
  ["/transcript.js", ["transcript.js", "text/javascript"]],
]);

// No other site may frame the page, since a click on it approves a command.
const POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'";

/** Serves the page's files. */
export async function page(request) {
  const [name, type] = FILES.get(new URL(request.url).pathname) ?? [];
  if (name === undefined) return new Response("Not found", { status: 404 });
  return new Response(await readFile(new URL(`public/${name}`, import.meta.url)), {
    headers: { "content-type": `${type}; charset=utf-8`, "content-security-policy": POLICY },
  });
}
