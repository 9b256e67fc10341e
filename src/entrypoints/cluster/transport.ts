import { connect, type TLSSocket } from "node:tls";
import * as NodeSocket from "@effect/platform-node/NodeSocket";
import * as NodeSocketServer from "@effect/platform-node/NodeSocketServer";
import * as Runners from "effect/cluster/Runners";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as RpcClient from "effect/rpc/RpcClient";
import * as RpcSerialization from "effect/rpc/RpcSerialization";
import * as RpcServer from "effect/rpc/RpcServer";
import { Socket, SocketError, SocketOpenError } from "effect/socket/Socket";
import { SocketServer } from "effect/socket/SocketServer";
import { messageOf } from "../../domain/errors.ts";
import { ListenError } from "../http/errors.ts";
import type { Address } from "./options.ts";

/**
 * Effect's stock transport is open to all, and leaves Nagle's algorithm on, which delays each streamed chunk. An agent
 * with a network could approve its own requests through it. So this is TLS with a pre-shared key, and the one cipher
 * suite leaves no way to connect without the key.
 */
const TLS = { ciphers: "ECDHE-PSK-CHACHA20-POLY1305", minVersion: "TLSv1.2", maxVersion: "TLSv1.2" } as const;
const HANDSHAKE_MS = 3000;

// JSON keeps lone surrogates, which the binary format would replace. Peers are trusted, so a frame has no limit.
const serialization = RpcSerialization.layerNdjsonWith({ maxBufferSize: "unbounded" });

/** `NodeSocket.makeTls` has no way to turn Nagle's algorithm off. */
const dial = ({ host, port }: Address, psk: Uint8Array) =>
  Effect.acquireRelease(
    Effect.sync(() =>
      connect({
        ...TLS,
        host,
        port,
        pskCallback: () => ({ psk, identity: "turnwise" }),
        // There is no certificate to name the host. Having the key is the proof.
        checkServerIdentity: () => undefined,
      }),
    ),
    (socket) => Effect.sync(() => socket.destroy()),
  ).pipe(
    Effect.flatMap((socket) =>
      Effect.callback<TLSSocket, SocketError>((resume) => {
        socket.once("secureConnect", () => resume(Effect.succeed(socket.setNoDelay(true))));
        socket.on("error", (cause) =>
          resume(new SocketError({ reason: new SocketOpenError({ kind: "Unknown", cause }) })),
        );
      }),
    ),
  );

const clients = (psk: Uint8Array) =>
  Effect.map(RpcSerialization.RpcSerialization, (format) => ({
    codecFor: format.codecFor,
    make: (address: Address) =>
      RpcClient.makeProtocolSocket({ pingInterval: "1 second", pingTimeout: "5 seconds" }).pipe(
        Effect.provideServiceEffect(Socket, NodeSocket.fromDuplex(dial(address, psk), { openTimeout: HANDSHAKE_MS })),
        Effect.provideService(RpcSerialization.RpcSerialization, format),
      ),
  }));

/** Listens for other runners. Gives the port, and the layer that carries messages both ways. */
export const makeTransport = Effect.fnUntraced(function* (bound: Address, psk: Uint8Array) {
  const server = yield* Effect.mapError(
    NodeSocketServer.makeTls({
      ...TLS,
      ...bound,
      noDelay: true,
      handshakeTimeout: HANDSHAKE_MS,
      pskCallback: () => psk,
    }),
    ({ reason: { cause } }) =>
      new ListenError({
        message: `Cannot listen for other runners: ${messageOf(cause)}. Choose another address.`,
        cause,
      }),
  );
  const layer = Layer.merge(
    Layer.provide(RpcServer.layerProtocolSocketServer, Layer.succeed(SocketServer, server)),
    Layer.effect(Runners.RpcClientProtocol, clients(psk)),
  ).pipe(Layer.provide(serialization));
  return { port: "port" in server.address ? server.address.port : bound.port, layer };
});
