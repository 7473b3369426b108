// A program that publishes a container's ports, as an engine's proxy does: `port-forwarder.js ADDRESS PORTS`,
// with the ports in the JSON of `docker-compose config`.

import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';

const [address, ports] = process.argv.slice(2);

for (const { host_ip: host, published, target } of JSON.parse(ports)) {
  createServer({ noDelay: true }, (client) => {
    pipeline(client, connect({ host: address, port: target, noDelay: true }), client, () => {});
  }).listen(Number(published), host);
}
