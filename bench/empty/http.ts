// A `node:http` server that does nothing, as a process. It takes each body, and gives an answer as long as a node's.

import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tuneV8 } from '../../src/cli/serve/tune-v8.js';
import { announcePort } from '../program.js';
import { LOOPBACK } from '../sandbox.js';

const ANSWER = JSON.stringify({ id: '0'.repeat(32), partition: 0, offset: 10_000 });
const HEADERS = { 'content-type': 'application/json', 'content-length': ANSWER.length };

tuneV8();

const server = createServer((request, response) => {
  request.on('end', () => response.writeHead(200, HEADERS).end(ANSWER)).resume();
});

server.listen(0, LOOPBACK, () => announcePort((server.address() as AddressInfo).port));
