// The thread that keeps a node's tables of runs. It answers each request in turn, and merges in between. Any failure ends it.

import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { parentPort, workerData } from 'node:worker_threads';
import { present } from '../base/assert.js';
import { keyAfter, rowsIn } from './packed-rows.js';
import type { Request } from './run-store.js';
import { RunTable } from './run-table.js';

const port = present(parentPort ?? undefined, 'this file runs as a thread');
const folder = workerData as string;
const tables = new Map<number, RunTable>();

/** Those whose next step of merging has been set. */
const merging = new Set<RunTable>();
let fileCount = 0;

function merge(table: RunTable): void {
  if (table.mergeSome() && !merging.has(table)) {
    merging.add(table);
    setImmediate(() => {
      merging.delete(table);
      merge(table);
    });
  }
}

function readRange(
  table: RunTable,
  { after, before, maxRows, maxBytes }: Request & { kind: 'range' },
): Buffer {
  const rows: Buffer[] = [];
  let byteCount = 0;

  for (const { bytes } of table.range(keyAfter(after), before)) {
    byteCount += bytes.length;

    if (rows.push(bytes) >= maxRows || byteCount > maxBytes) {
      break;
    }
  }

  return Buffer.concat(rows);
}

function answer(table: RunTable, request: Request): Buffer | undefined {
  switch (request.kind) {
    case 'get':
      return Buffer.concat(
        request.keys.flatMap((key) => [...table.range(key, keyAfter(key))]).map(({ bytes }) => bytes),
      );
    case 'range':
      return readRange(table, request);
    case 'write':
      return void table.write(rowsIn(request.rows));
    case 'discard':
      return void table.clear();
  }
}

mkdirSync(folder, { recursive: true, mode: 0o700 });

port.on('message', ({ number, request }: { number: number; request: Request }) => {
  const table = tables.get(number) ?? new RunTable(() => join(folder, String(fileCount++)));

  tables.set(number, table);
  port.postMessage(answer(table, request));

  if (request.kind === 'write') {
    merge(table);
  } else if (request.kind === 'discard') {
    tables.delete(number);
  }
});
