// Loaded before a reference server, which would listen on every interface and not say which free port it took.
import { Server } from "node:http";
import { Server as NetServer } from "node:net";

Server.prototype.listen = function (port) {
  return NetServer.prototype.listen.call(this, Number(port), "127.0.0.1", () => process.send(this.address().port));
};
