import dns from "node:dns";
import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished, vi } from "vitest";

/**
 * A company's proxy on loopback, which forwards plain HTTP and refuses tunnels. Until the test ends, every name resolves
 * to loopback and the host's own proxy variables are unset.
 */
export async function startProxy() {
  const seen: Array<{ target: string; login: string | undefined }> = [];
  const http = createServer((incoming, response) => {
    const { url, method, headers } = incoming;
    seen.push({ target: url!, login: headers["proxy-authorization"] });
    const upstream = request(url!, { method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode!, reply.headers)),
    );
    incoming.pipe(upstream.on("error", () => response.destroy()));
    response.on("close", () => upstream.destroy());
  }).on("connect", ({ url, headers }, socket) => {
    seen.push({ target: url!, login: headers["proxy-authorization"] });
    socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
  });
  await once(http.listen(0, "127.0.0.1"), "listening");

  const { lookup } = dns;
  const resolver = vi
    .spyOn(dns, "lookup")
    .mockImplementation(((_: string, ...rest: [any, any]) => lookup("127.0.0.1", ...rest)) as any);
  for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) vi.stubEnv(name, undefined);
  onTestFinished(() => {
    resolver.mockRestore();
    vi.unstubAllEnvs();
    http.close().closeAllConnections();
  });
  return { address: `127.0.0.1:${(http.address() as AddressInfo).port}`, seen };
}
