// Three nodes on free loopback ports, with TLS and access control.

import { execFileSync } from 'node:child_process';
import { randomBytes, randomInt } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { start } from './stage.js';

const NODE_IDS = [1, 2, 3];

const MAKE_CERTIFICATE = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=towpath
  -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem`;

/** What is the same on every node. The partner is on loopback, where a node posts only if it is allowed to. */
const SETTINGS = `
admin-password-file: admin-password
cluster-secret-file: cluster-secret
tls-cert: cert.pem
tls-key: key.pem
push-allow: [127.0.0.1/32]
http-listen: 127.0.0.1:0
log-level: error
`;

function isFree(port) {
  return new Promise((resolve) => {
    const server = createServer().once('error', () => resolve(false));

    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}

/** Their ports are below those that the system hands out, so that no connection takes one before its node does. */
async function findFreeAddresses(count) {
  const addresses = new Set();

  while (addresses.size < count) {
    const port = randomInt(32_000, 32_768);

    if (await isFree(port)) {
      addresses.add(`127.0.0.1:${port}`);
    }
  }

  return [...addresses];
}

export async function startCluster() {
  const adminPassword = randomBytes(24).toString('base64');
  const servers = await findFreeAddresses(2 * NODE_IDS.length);
  const peers = servers.splice(NODE_IDS.length).map((address, place) => `${NODE_IDS[place]}=${address}`);

  execFileSync('openssl', MAKE_CERTIFICATE.split(/\s+/), { stdio: 'pipe' });
  writeFileSync('admin-password', adminPassword);
  writeFileSync('cluster-secret', randomBytes(24).toString('base64'));
  writeFileSync('towpath.yaml', `${SETTINGS}cluster: ${peers.join(',')}\n`);

  const nodes = NODE_IDS.map((id, place) => {
    const command = `towpath serve --config towpath.yaml --node-id ${id} --data-dir node-${id} --listen ${servers[place]}`;

    return start(`node ${id}`, command.split(' '));
  });

  return {
    nodes,
    adminToken: `admin:${adminPassword}`,
    variablesFor: (token) => ({
      TOWPATH_SERVER: servers.join(','),
      TOWPATH_TLS_CA: 'cert.pem',
      TOWPATH_TOKEN: token,
    }),
  };
}
