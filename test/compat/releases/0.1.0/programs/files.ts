import { cpSync, globSync, renameSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { FileStore } from "turnwise/effect";
import { scratch } from "../app/common.ts";
import { reopen } from "../app/reopen.ts";

const directory = scratch();
cpSync(new URL("../stored/files", import.meta.url), directory, { recursive: true });
// The host was killed on this machine. A lease from any other would hold.
for (const lease of globSync(join(directory, "*.lease/*"))) {
  renameSync(lease, lease.replace(/writer$/, encodeURIComponent(hostname())));
}
await reopen(FileStore.layer(directory));
