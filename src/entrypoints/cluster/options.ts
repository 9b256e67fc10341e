import * as Effect from "effect/Effect";
import { InvalidOptionsError } from "../../domain/errors.ts";

/** Where a runner finds the others, and they find it. */
export interface RunnerOptions {
  /** The PostgreSQL database that all runners share. */
  readonly url: string;
  /** `host:port`, at which other runners reach this one. Port 0 takes a free one. `127.0.0.1:0` by default. */
  readonly address?: string | undefined;
  /** `host:port` to bind, where that is not `address`: in a container, say. */
  readonly listen?: string | undefined;
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

const parse = (option: string, text: string): Effect.Effect<Address, InvalidOptionsError> => {
  const [, name, ipv6, port] = /^(?:([\w.-]+)|\[([\da-f:.]+)\]):(\d{1,5})$/i.exec(text) ?? [];
  const host = name ?? ipv6;
  return host !== undefined && Number(port) < 2 ** 16
    ? Effect.succeed({ host, port: Number(port) })
    : new InvalidOptionsError({
        message: `Invalid cluster ${option} "${text}". Expected host:port, as in 10.0.0.5:4100`,
      });
};

/** The address that a runner announces, and the one that it binds. */
export const decodeAddresses = Effect.fnUntraced(function* ({
  address = "127.0.0.1:0",
  listen = address,
}: RunnerOptions) {
  const announced = yield* parse("address", address);
  if (/^[0.:]+$/.test(announced.host)) {
    return yield* new InvalidOptionsError({
      message: `Other runners cannot connect to "${address}". Give this machine's own name as the cluster address, and pass "${address}" as \`listen\`.`,
    });
  }
  const bound = yield* parse("listen address", listen);
  if (bound.port === 0 && announced.port !== 0) {
    return yield* new InvalidOptionsError({
      message: `A runner that listens on port 0 takes a free one, so nobody would find it at "${address}". Name the port in both.`,
    });
  }
  return { announced, bound };
});
