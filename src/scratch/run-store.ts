// Scratch tables as sorted runs, which a thread of their own writes, merges and reads.

import { Worker } from 'node:worker_threads';
import { latin1Of } from '../base/bytes.js';
import { Deferred } from '../base/deferred.js';
import type { RowRange, RowChange, ScratchRow } from '../env/scratch.js';
import { keyAfter, packRows, rowsIn, unpack } from './packed-rows.js';
import type { RunRange } from './run-table.js';
import type { Store } from './store.js';

/** This path holds from the command's bundle too, which lies beside `scratch/`. */
const MAIN = new URL('../scratch/run-thread-main.js', import.meta.url);

/** Nearly all that the thread makes is garbage at once, and V8 would give that 48 MiB. */
const YOUNG_HEAP_MIB = 6;

export type Request =
  | { readonly kind: 'get'; readonly keys: readonly string[] }
  | ({ readonly kind: 'range' } & RunRange)
  | { readonly kind: 'write'; readonly rows: Uint8Array<ArrayBuffer> }
  | { readonly kind: 'discard' };

export interface Reply {
  readonly rows: Uint8Array;

  /** As `RunTable.read` returns it. */
  readonly next: string;
}

export class RunStore implements Store {
  private readonly worker: Worker;

  /** In the order of their requests. */
  private readonly answers: Deferred<Reply>[] = [];
  private failure: Error | undefined;

  constructor(folder: string) {
    const resourceLimits = { maxYoungGenerationSizeMb: YOUNG_HEAP_MIB };

    this.worker = new Worker(MAIN, { execArgv: [], workerData: folder, resourceLimits })
      .on('message', (reply: Reply) => this.answers.shift()?.resolve(reply))
      .on('error', (error: Error) => this.fail(error));
  }

  async get(table: number, keys: readonly Uint8Array[]): Promise<(Uint8Array | undefined)[]> {
    const texts = keys.map(latin1Of);
    const { rows } = await this.ask(table, { kind: 'get', keys: texts });
    const values = new Map(Array.from(rowsIn(rows), (row) => [row.key, unpack(row).value]));

    return texts.map((text) => values.get(text));
  }

  async range(table: number, { after, before, maxRows, maxBytes }: RowRange): Promise<ScratchRow[]> {
    const bounds = { before: latin1Of(before), maxRows, maxBytes };
    let reply: Reply = { rows: new Uint8Array(), next: keyAfter(latin1Of(after)) };

    // Other tables have their turns while this one passes a long stretch of deleted rows.
    while (reply.rows.length === 0 && reply.next < bounds.before) {
      reply = await this.ask(table, { kind: 'range', ...bounds, from: reply.next });
    }

    return Array.from(rowsIn(reply.rows), unpack);
  }

  async write(table: number, changes: readonly RowChange[]): Promise<void> {
    const rows = packRows(changes);

    await this.ask(table, { kind: 'write', rows }, [rows.buffer]);
  }

  async discard(table: number): Promise<void> {
    await this.ask(table, { kind: 'discard' });
  }

  async close(): Promise<void> {
    this.fail(new Error('The scratch tables have been closed.'));
    await this.worker.terminate();
  }

  private ask(number: number, request: Request, handedOver: ArrayBuffer[] = []): Promise<Reply> {
    if (this.failure !== undefined) {
      return Promise.reject(this.failure);
    }

    const answer = new Deferred<Reply>();

    this.worker.postMessage({ number, request }, handedOver);
    this.answers.push(answer);

    return answer.promise;
  }

  private fail(error: Error): void {
    this.failure ??= error;
    this.answers.splice(0).forEach((answer) => answer.reject(error));
  }
}
