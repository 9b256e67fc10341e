/** One behaviour of a contract. `run` rejects if it does not hold, so any test runner can run it. */
export interface ContractCase {
  readonly name: string;
  readonly run: () => Promise<void>;
}

/** Registers something to undo when a case ends. */
export type Defer = (cleanUp: () => unknown) => void;

/** Makes cases that each get a subject of their own, and clean up after it in reverse order. */
export const casesOf = <Subject>(
  setUp: (defer: Defer) => Promise<Subject>,
  behaviours: Readonly<Record<string, (subject: Subject) => Promise<void>>>,
): ReadonlyArray<ContractCase> =>
  Object.entries(behaviours).map(([name, check]) => ({
    name,
    run: async () => {
      const cleanUps: Array<() => unknown> = [];
      try {
        await check(await setUp((cleanUp) => cleanUps.unshift(cleanUp)));
      } finally {
        for (const cleanUp of cleanUps) await cleanUp();
      }
    },
  }));
