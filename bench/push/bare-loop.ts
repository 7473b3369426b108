// The baseline of the push benchmark, as a process: posts from undici, with nothing read, signed or recorded.
// `PUT /N` has it post the records 0 to N - 1. A post that fails ends the process, and so the run.

import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Pool } from 'undici';
import { RecordBuffer, RecordSource } from '../../src/cli/bench/records.js';
import { announcePort } from '../program.js';
import { LOOPBACK } from '../sandbox.js';

/** As many as the broker has for one subscription. */
const IN_FLIGHT = 32;

const [origin = '', recordBytes] = process.argv.slice(2);
const pool = new Pool(origin, { connections: IN_FLIGHT });

async function keepPosting(source: RecordSource, records: number): Promise<void> {
  const buffer = new RecordBuffer(1, source.recordBytes);

  while (source.count < records) {
    source.fill(buffer);

    const { body } = await pool.request({ method: 'POST', path: '/', body: buffer.bytes });

    await body.dump();
  }
}

const server = createServer((request, response) => {
  const source = new RecordSource(Number(recordBytes));

  for (let lane = 0; lane < IN_FLIGHT; lane += 1) {
    void keepPosting(source, Number(request.url?.slice(1)));
  }

  response.end();
});

server.listen(0, LOOPBACK, () => announcePort((server.address() as AddressInfo).port));
