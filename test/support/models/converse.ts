import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { json as readJson } from "node:stream/consumers";
import { crc32 } from "node:zlib";
import { onTestFinished } from "vitest";
import { json } from "./api.ts";

const uint32 = (value: number) => Buffer.from(new Uint32Array([value]).buffer).reverse();

/** One message of AWS's binary event stream. */
function frame(type: string, payload: object) {
  const headers = Buffer.concat(
    Object.entries({ ":message-type": "event", ":event-type": type }).map(([name, value]) =>
      Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]),
    ),
  );
  const body = Buffer.from(JSON.stringify(payload));
  const checked = (bytes: Buffer) => Buffer.concat([bytes, uint32(crc32(bytes))]);
  const prelude = checked(Buffer.concat([uint32(16 + headers.length + body.length), uint32(headers.length)]));
  return checked(Buffer.concat([prelude, headers, body]));
}

export type ConverseReply =
  | ReadonlyArray<readonly [type: string, payload: object]>
  | { status: number; message: string };

/** Bedrock's ConverseStream on loopback, until the test ends. Each request takes the next reply. */
export async function converseServer(...replies: Array<ConverseReply>) {
  const requests: Array<{ path: string; headers: IncomingHttpHeaders; body: any }> = [];
  const http = createServer(async (incoming, response) => {
    requests.push({ path: incoming.url!, headers: incoming.headers, body: await readJson(incoming) });
    const reply = replies.shift()!;
    if ("status" in reply) return json(response, reply.status, { message: reply.message });
    response.writeHead(200, { "content-type": "application/vnd.amazon.eventstream" });
    response.end(Buffer.concat(reply.map(([type, payload]) => frame(type, payload))));
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => http.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(http.address() as AddressInfo).port}`, requests };
}
