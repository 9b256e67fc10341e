import { cpSync } from "node:fs";
import { join } from "node:path";
import { SqliteStore } from "turnwise/sql";
import { scratch } from "../app/common.ts";
import { reopen } from "../app/reopen.ts";

const path = join(scratch(), "sessions.db");
cpSync(new URL("../stored/sqlite.db", import.meta.url), path);
await reopen(SqliteStore.layer(path));
