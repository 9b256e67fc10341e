#!/usr/bin/env node
import { parse } from "./entrypoints/cli/parse.ts";

const invocation = await parse(process.argv.slice(2));
if (invocation !== undefined) (await import("./entrypoints/cli/main.ts")).main(invocation);
