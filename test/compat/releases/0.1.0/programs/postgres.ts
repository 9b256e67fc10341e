import { readFileSync } from "node:fs";
import { PostgresStore } from "turnwise/sql";
import { execute, newDatabase } from "../app/database.ts";
import { reopen } from "../app/reopen.ts";

const url = await newDatabase();
await execute(
  url,
  readFileSync(new URL("../stored/postgres.sql", import.meta.url), "utf8")
    .trim()
    .split(";\n"),
);
await reopen(PostgresStore.layer(url));
