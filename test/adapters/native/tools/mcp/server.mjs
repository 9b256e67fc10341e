// An MCP server for tests. As a program it serves stdio; VERSION makes it answer as an older server would.
import { writeSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const say = (text) => ({ content: [{ type: "text", text }] });

export async function serve(transport, version) {
  const server = new McpServer({ name: "test", version: "1" });
  server.registerTool("add", { description: "Adds", inputSchema: { a: z.number(), b: z.number() } }, ({ a, b }) =>
    say(String(a + b)),
  );
  server.registerTool("fail.loudly", {}, () => ({ ...say("It broke"), isError: true }));
  server.registerTool("about", {}, ({ requestInfo }) =>
    say(JSON.stringify(requestInfo?.headers ?? { pid: process.pid, cwd: process.cwd(), env: process.env })),
  );
  if (transport instanceof StdioServerTransport) {
    server.registerTool("exit", {}, () => {
      writeSync(2, "Out of memory");
      process.exit(1);
    });
    server.registerTool("repeat", { inputSchema: { times: z.number() } }, ({ times }) => say("é".repeat(times)));
  }
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    if (version && message.result?.protocolVersion) message.result.protocolVersion = version;
    return send(message, options);
  };
  await server.connect(transport);
}

if (process.argv[2] === "stdio") {
  process.stdout.write(
    'Starting\n{"level":"info"}\n{"jsonrpc":"2.0" cut off\r\n{"jsonrpc":"2.0","id":null,"error":{"code":-32601}}\n',
  );
  await serve(new StdioServerTransport(), process.env.VERSION);
}
