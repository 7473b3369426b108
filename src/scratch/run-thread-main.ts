// The thread that keeps a node's tables of runs. It answers each request in turn, and tidies in between. Any failure ends it.

import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { parentPort, workerData } from 'node:worker_threads';
import { present } from '../base/assert.js';
import { keyAfter, type PackedRow, rowsIn } from './packed-rows.js';
import { END } from './run.js';
import type { Reply, Request } from './run-store.js';
import { RunTable } from './run-table.js';

const port = present(parentPort ?? undefined, 'this file runs as a thread');
const folder = workerData as string;
const tables = new Map<number, RunTable>();

/** Those whose next step has been set. */
const untidy = new Set<RunTable>();
let fileCount = 0;

function tidy(table: RunTable): void {
  if (table.tidySome() && !untidy.has(table)) {
    untidy.add(table);
    setImmediate(() => {
      untidy.delete(table);
      tidy(table);
    });
  }
}

function reply(found: readonly PackedRow[], next = END, handedOver: ArrayBuffer[] = []): void {
  port.postMessage(
    { rows: Buffer.concat(found.map(({ bytes }) => bytes)), next } satisfies Reply,
    handedOver,
  );
}

mkdirSync(folder, { recursive: true, mode: 0o700 });

port.on('message', ({ number, request }: { number: number; request: Request }) => {
  const table = tables.get(number) ?? new RunTable(() => join(folder, String(fileCount++)));

  tables.set(number, table);

  switch (request.kind) {
    case 'get':
      reply(
        request.keys.flatMap(
          (key) => table.read({ from: key, before: keyAfter(key), maxRows: 1, maxBytes: 0 }).rows,
        ),
      );
      break;
    case 'range': {
      const { rows, next } = table.read(request);

      reply(rows, next);
      break;
    }
    case 'write':
      table.write(rowsIn(request.rows));

      // The buffer is given up, since this thread would keep it until a full garbage collection.
      reply([], END, [request.rows.buffer]);
      tidy(table);
      break;
    case 'discard':
      table.clear();
      tables.delete(number);
      reply([]);
  }
});
