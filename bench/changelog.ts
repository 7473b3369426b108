// A topic that is filled with many values for each of its keys, and remembers the latest, to check a compaction by.

import { randomBytes, randomInt } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { HOUR_MS } from '../src/base/units.js';
import { abortable } from '../src/base/wait.js';
import { recordsPerBatch } from '../src/cli/bench/records.js';
import type { Client, Message, Producer } from '../src/client/index.js';
import { TOPIC } from './systems/towpath-cluster.js';

export const RECORDS_PER_KEY = 10;

const KEY_BYTES = 12;
const VALUE_BYTES = 100;

export const RECORD_BYTES = KEY_BYTES + VALUE_BYTES;

/** A producer with one message in flight has none to put in the same batch. */
const WRITERS = {
  'in batches': { producers: 1, window: 16, recordsPerSend: recordsPerBatch(RECORD_BYTES) },
  singly: { producers: 64, window: 1, recordsPerSend: 1 },
};

export type Manner = keyof typeof WRITERS;

export class Changelog {
  /** Both are of each key's latest record. */
  private readonly offsets: Float64Array;
  private readonly checksums: Uint32Array;
  private sentCount = 0;

  constructor(readonly keyCount: number) {
    this.offsets = new Float64Array(keyCount).fill(-1);
    this.checksums = new Uint32Array(keyCount);
  }

  /** The keys and values of the latest records. */
  get liveBytes(): number {
    return this.keyCount * RECORD_BYTES;
  }

  /** Every key is written once, and the rest go to random ones, so that the survivors lie all over the log. */
  async fill(client: Client, manner: Manner, signal: AbortSignal): Promise<void> {
    const { producers, window, recordsPerSend } = WRITERS[manner];
    const total = RECORDS_PER_KEY * this.keyCount;

    const keepSending = async (producer: Producer): Promise<void> => {
      while (this.sentCount < total && !signal.aborted) {
        await this.send(producer, Math.min(recordsPerSend, total - this.sentCount));
      }
    };
    const loops = Array.from({ length: producers }, () => client.producer()).flatMap((producer) =>
      Array.from({ length: window }, () => keepSending(producer)),
    );

    await abortable(Promise.all(loops), signal);
  }

  /** The topic is compacted only from now on, so all the work falls within the call. */
  async compact(client: Client, signal: AbortSignal): Promise<void> {
    await client.admin.alterTopic({ name: TOPIC, cleanup: 'compact' }, { signal });
    await client.admin.compactTopic(TOPIC, { signal, timeoutMs: HOUR_MS });
  }

  /** Throws unless the messages are each key's latest, and no others. */
  async check(messages: AsyncIterable<Pick<Message, 'key' | 'value' | 'offset'>>): Promise<void> {
    let count = 0;

    for await (const { key, value, offset } of messages) {
      const number = Number(String(key));

      if (offset !== this.offsets[number] || !value || crc32(value) !== this.checksums[number]) {
        throw new Error(`After the compaction, offset ${offset} does not hold the latest value of its key.`);
      }

      count += 1;
    }

    if (count !== this.keyCount) {
      throw new Error(`After the compaction, ${count} of ${this.keyCount} keys are left.`);
    }
  }

  /** The values are random, so that none of the gain is from compression. */
  private async send(producer: Producer, count: number): Promise<void> {
    const bytes = randomBytes(count * VALUE_BYTES);
    const valueAt = (place: number): Buffer => bytes.subarray(place * VALUE_BYTES, (place + 1) * VALUE_BYTES);
    const numbers = Array.from({ length: count }, (_, place) =>
      this.sentCount + place < this.keyCount ? this.sentCount + place : randomInt(this.keyCount),
    );
    const records = numbers.map((number, place) => ({
      key: String(number).padStart(KEY_BYTES, '0'),
      value: valueAt(place),
    }));

    this.sentCount += count;

    for (const [place, { offset }] of (await producer.sendBatch(TOPIC, records)).entries()) {
      const number = numbers[place] as number;

      if (offset > (this.offsets[number] as number)) {
        this.offsets[number] = offset;
        this.checksums[number] = crc32(valueAt(place));
      }
    }
  }
}
