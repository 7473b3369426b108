// The endpoint of the push benchmark, as a process. It answers each POST with 204, and counts the records in them.
//
//   PUT /N   begins a round of the records 0 to N - 1
//   GET /    answers with the round's tally

import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { SEQUENCE_POSITION } from '../../src/cli/bench/records.js';
import { announcePort } from '../program.js';
import { LOOPBACK } from '../sandbox.js';

export interface Tally {
  /** Different records of the round. */
  records: number;

  /** Posts that repeated a record, or held none of the round. */
  surplus: number;

  /** From the first record to the latest. */
  elapsedMs: number;
}

const recordBytes = Number(process.argv[2]);
let hasArrived = new Uint8Array();
let tally: Tally = { records: 0, surplus: 0, elapsedMs: 0 };
let startMs: number | undefined;

function count(body: Buffer): void {
  const sequence = body.length === recordBytes ? body.readDoubleBE(SEQUENCE_POSITION) : -1;

  if (hasArrived[sequence] !== 0) {
    tally.surplus += 1;

    return;
  }

  hasArrived[sequence] = 1;
  startMs ??= performance.now();
  tally.records += 1;
  tally.elapsedMs = performance.now() - startMs;
}

// Connections must stay open while the other sender has its turn.
const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
  if (request.method === 'POST') {
    const chunks: Buffer[] = [];

    request.on('data', (chunk: Buffer) => chunks.push(chunk));
    request.on('end', () => {
      count(Buffer.concat(chunks));
      response.writeHead(204).end();
    });

    return;
  }

  if (request.method === 'PUT') {
    hasArrived = new Uint8Array(Number(request.url?.slice(1)));
    tally = { records: 0, surplus: 0, elapsedMs: 0 };
    startMs = undefined;
  }

  response.end(JSON.stringify(tally));
});

server.listen(0, LOOPBACK, () => announcePort((server.address() as AddressInfo).port));
