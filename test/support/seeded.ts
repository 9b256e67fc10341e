/** Whole numbers below a bound, the same ones for the same seed. */
export const randomFrom = (seed: number) => (below: number) => {
  seed = (Math.imul(seed ^ (seed >>> 15), 0x2c1b3c6d) + 0x9e3779b9) | 0;
  return (seed >>> 8) % below;
};
