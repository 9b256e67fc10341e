import { hash } from "node:crypto";
import type { ToolCallPart, ToolMessage } from "../../domain/model/modelMessage.ts";

/** Reading a file again, or polling, has more honest uses than failing again has. */
const PATIENCE_WITH_SUCCESS = 4;

/** A test runner prints how long it took, which makes the same failure look new. */
const DURATION = /\b\d{1,9}(\.\d{1,9})? ?ms\b|\b\d{1,9}\.\d{1,9} ?s\b|duration_ms:? [\d.]+/g;

/** A call with its result. */
export type Exchange = readonly [call: ToolCallPart, result: ToolMessage];

/** All that makes one exchange the same as another. */
const keyOf = ([{ name, input, malformed }, { content, isError, images }]: Exchange): string =>
  hash("sha1", JSON.stringify([name, malformed ?? input, isError ? content.replace(DURATION, "") : content, images]));

/**
 * Notices a turn that goes round in circles. A round is a repeat if each of its calls has been made before in the turn, for
 * the same result, so a cycle of several calls counts too. Anything new starts the count again.
 */
export class Repeats {
  readonly #seen = new Set<string>();
  readonly #limit: number;
  #score = 0;

  /** `maxRepeats` rounds that fail again end the turn. */
  constructor(maxRepeats: number) {
    this.#limit = maxRepeats * PATIENCE_WITH_SUCCESS;
  }

  /** Counts a round. `warn` comes once, half way to `stop`. */
  add(round: ReadonlyArray<Exchange>): "fine" | "warn" | "stop" {
    const known = this.#seen.size;
    for (const exchange of round) this.#seen.add(keyOf(exchange));
    const before = this.#score;
    const weight = round.some(([, { isError }]) => isError) ? PATIENCE_WITH_SUCCESS : 1;
    this.#score = this.#seen.size > known ? 0 : before + weight;
    if (this.#score >= this.#limit) return "stop";
    return before < this.#limit / 2 && this.#score >= this.#limit / 2 ? "warn" : "fine";
  }

  /** Starts the count again, as after new words from the user. */
  reset(): void {
    this.#score = 0;
  }
}
