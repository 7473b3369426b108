// Writes small histories briefly. All is about partition 0 of the topic `t`, unless it says otherwise.

import { checkHistory } from './check.js';
import { History } from './history.js';

export class Script {
  nowMs = 0;
  readonly history = new History(() => this.nowMs);

  at(nowMs: number): this {
    this.nowMs = nowMs;

    return this;
  }

  send(value: string, facts = {}) {
    return this.history.send({ topic: 't', producer: 'p', acks: -1, storedBytes: 100, value, ...facts });
  }

  /** A send that is acknowledged at once. */
  write(value: string, offset: number, { partition = 0, flushed = true, acks = -1, ...facts } = {}): this {
    const durability = { holders: acks === -1 ? 'majority' : 'leader', flushed } as const;

    this.history.acknowledged(this.send(value, { acks, ...facts }), { partition, offset, durability });

    return this;
  }

  /** Each letter is a value, acknowledged at the next offset. */
  writeAll(letters: string): this {
    letters.split('').forEach((value, offset) => this.write(value, offset));

    return this;
  }

  fail(value: string, outcome: 'not-written' | 'unknown'): this {
    this.history.failed(this.send(value), outcome);

    return this;
  }

  open(from: 'start' | 'end' | 'time' | number = 'start') {
    return this.history.openRead({ topic: 't', partition: 0, reader: 'r', from });
  }

  /** Takes deliveries such as `0a 1b`. */
  deliver(session, deliveries: string): this {
    for (const [, offset, value] of deliveries.matchAll(/(\d+)(\w)/g)) {
      this.history.delivered(session, Number(offset), value);
    }

    return this;
  }

  read(
    deliveries: string,
    { from = 'start' as 'start' | 'end' | number, toEnd = false, stale = false } = {},
  ) {
    const session = this.open(from);

    this.deliver(session, deliveries);

    if (stale) {
      this.history.markedStale(session);
    }

    if (toEnd) {
      this.history.reachedEnd(session);
    }

    return this;
  }

  /** Each letter is a value that the replica ends with, and a dot is a hole. */
  replica(letters: string, { node = 1, startOffset = 0, partition = 0 } = {}): this {
    const records = letters
      .split('')
      .map((value, position) => ({ offset: startOffset + position, value }))
      .filter(({ value }) => value !== '.');

    this.history.finalReplica({ topic: 't', partition, node, startOffset, records });

    return this;
  }

  topic(facts): this {
    this.history.topic('t', facts);

    return this;
  }

  /** Takes records such as `0a 1b`, which count as written now. */
  excuse(lost: string, facts = {}): this {
    const records = [...lost.matchAll(/(\d+)(\w)/g)].map(([, offset, value]) => ({
      offset: Number(offset),
      value,
    }));

    this.history.excuse({
      topic: 't',
      partition: 0,
      records,
      writtenMs: this.nowMs,
      reason: 'a power cut',
      ...facts,
    });

    return this;
  }

  /** The kinds of anomaly found, in alphabetical order. */
  get found(): string[] {
    return Object.keys(checkHistory(this.history).counts).toSorted();
  }
}

export function script(): Script {
  return new Script();
}
