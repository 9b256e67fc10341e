import { connect } from "node:net";
import { Duplex } from "node:stream";
import { acpBackend, defineAcpAgent } from "turnwise";

const remote = defineAcpAgent({
  agentId: "remote",
  transport: ({ signal }) => {
    const socket = connect({ path: "/run/my-agent.sock", signal });
    const { readable, writable } = Duplex.toWeb(socket);
    return { readable, writable, close: () => socket.destroy() };
  },
});
acpBackend({ agent: remote });
