export type { RunnerOptions } from "./entrypoints/cluster/options.ts";
export { ClusterHub, clusterHub, type ClusterOptions } from "./entrypoints/cluster/layer.ts";
