import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import * as Net from "node:net";
import { Duplex } from "node:stream";
import * as Tls from "node:tls";
import { loadSsl, type SslSettings } from "./sslSettings.ts";

// The driver either checks everything against Node's authorities or has no fallback, so it is given a ready stream.

/** A server that is reached over TCP. */
export interface Endpoint {
  readonly host: string;
  readonly port: number;
  readonly ssl: SslSettings;
}

const SSL_REQUEST = Buffer.from("0000000804d2162f", "hex");
const CANCEL_CODE = 80877102;
export const KEEP_ALIVE_MS = 30_000;

/** Unlike Node, libpq also finds an address among a certificate's names. */
const checkName = (host: string, { raw }: Tls.PeerCertificate): Error | undefined => {
  const certificate = new X509Certificate(raw);
  const isAddress = Net.isIP(host) !== 0;
  const subject = !isAddress ? "default" : certificate.subjectAltName?.includes("IP Address:") ? "never" : "always";
  const match =
    (isAddress && certificate.checkIP(host)) || certificate.checkHost(host, { subject, partialWildcards: false });
  return match
    ? undefined
    : new Error(
        `The server's certificate is for ${certificate.subjectAltName ?? certificate.subject}, not for ${host}`,
      );
};

/** The next bytes from the server, with the socket paused after them. */
const nextChunk = (socket: Net.Socket) =>
  new Promise<Buffer>((resolve, reject) => {
    const onClose = () => reject(socket.errored ?? new Error("The server closed the connection"));
    socket.once("close", onClose).once("data", (chunk: Buffer) => {
      socket.pause().off("close", onClose);
      resolve(chunk);
    });
    socket.resume();
  });

/** Whether the server agrees to TLS. Bytes after its one letter would be somebody else's, passed off as encrypted. */
const offersTls = async (socket: Net.Socket): Promise<boolean> => {
  socket.write(SSL_REQUEST);
  const answer = (await nextChunk(socket)).toString("latin1");
  if (answer !== "S" && answer !== "N") throw new Error("The server gave no valid answer to the request for TLS");
  return answer === "S";
};

const encrypt = (socket: Net.Socket, { host, ssl }: Endpoint): Tls.TLSSocket => {
  const { check, options } = loadSsl(ssl);
  return Tls.connect({
    ...options,
    socket,
    servername: ssl.sslsni === "0" || Net.isIP(host) !== 0 ? undefined : host,
    ALPNProtocols: ["postgresql"],
    rejectUnauthorized: check !== "nothing",
    checkServerIdentity: (_, certificate) => (check === "name" ? checkName(host, certificate) : undefined),
  });
};

/** A connection that has sent the client's first message, and the start of the answer. */
interface Started {
  readonly socket: Net.Socket;
  readonly answer: Buffer;
}

const isRefusal = ({ answer }: Started) => answer.toString("latin1", 0, 1) === "E";

/** Connects as `sslmode` says. `own` is given each socket. */
const negotiate = async (
  endpoint: Endpoint,
  first: Buffer,
  own: <S extends Net.Socket>(socket: S) => S,
): Promise<Started> => {
  const { host, port, ssl } = endpoint;
  const dial = async () => {
    const socket = own(
      Net.connect({ host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS }),
    );
    await once(socket, "connect");
    return socket;
  };
  const start = async (socket: Net.Socket): Promise<Started> => {
    socket.write(first);
    // A cancel has no answer, and its key must not go out a second time, in the clear.
    return { socket, answer: first.readInt32BE(4) === CANCEL_CODE ? Buffer.alloc(0) : await nextChunk(socket) };
  };
  const shakeHands = async (socket: Net.Socket) => {
    const secure = own(encrypt(socket, endpoint));
    await once(secure, "secureConnect");
    return secure;
  };

  const plain = ssl.sslmode === "allow" ? await start(await dial()) : undefined;
  if (plain !== undefined && !isRefusal(plain)) return plain;

  const socket = await dial();
  if (ssl.sslnegotiation !== "direct" && !(await offersTls(socket))) {
    if (ssl.sslmode === "prefer") return start(socket);
    if (plain !== undefined) return plain;
    throw new Error(`The server has no TLS, which sslmode=${ssl.sslmode} needs`);
  }
  const handshake = shakeHands(socket);
  if (ssl.sslmode !== "prefer") return start(await handshake);
  const encrypted = await handshake.then(start, () => undefined);
  if (encrypted !== undefined && !isRefusal(encrypted)) return encrypted;

  // If the server refuses both ways, what went wrong with TLS is the better explanation.
  if (encrypted === undefined) socket.destroy();
  const fallback = await start(await dial());
  return isRefusal(fallback) ? (encrypted ?? handshake.then(start)) : fallback;
};

/** With an error, which ends any wait on the socket. */
const abandon = (socket: Net.Socket) => socket.destroy(new Error("The connection was given up"));

/** A connection to PostgreSQL, secured as libpq would secure it. It is made when the first message is written. */
export const sslSocket = (endpoint: Endpoint): Duplex => {
  const sockets = new Set<Net.Socket>();
  let chosen: Net.Socket | undefined;

  const own = <S extends Net.Socket>(socket: S): S => {
    // Whoever waits on a socket hears of its error. One that was passed over has nobody.
    sockets.add(socket.on("error", () => {}));
    if (stream.destroyed) abandon(socket);
    return socket;
  };
  const adopt = ({ socket, answer }: Started) => {
    chosen = socket;
    socket
      .on("data", (chunk: Buffer) => stream.push(chunk) || socket.pause())
      .on("error", (error) => stream.destroy(error))
      .on("close", () => stream.push(null))
      .resume();
    stream.push(answer);
    if (socket.closed) stream.push(null);
  };

  const stream: Duplex = new Duplex({
    allowHalfOpen: false,
    read: () => void chosen?.resume(),
    write: (chunk: Buffer, _, done) => {
      if (chosen !== undefined) return void chosen.write(chunk, done);
      negotiate(endpoint, chunk, own).then((started) => {
        adopt(started);
        done();
      }, done);
    },
    final: (done) => (chosen?.writable ? void chosen.end(done) : done()),
    destroy: (error, done) => {
      sockets.forEach(abandon);
      done(error);
    },
  });
  return stream;
};
