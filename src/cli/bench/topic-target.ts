// A Towpath topic as the target of a load, through the public SDK alone.

import { TowpathError } from '../../base/error.js';
import { systemClock } from '../../base/system.js';
import { SECOND_MS } from '../../base/units.js';
import { sleep } from '../../base/wait.js';
import type { Client } from '../../client/index.js';
import type { Target } from './load.js';
import { onlyRecord } from './records.js';
import type { Verifier } from './verifier.js';

/** Below acks -1 a record is acknowledged before it can be read, so one that is missing may still come. */
const COMMIT_PATIENCE_MS = 5 * SECOND_MS;
const COMMIT_POLL_MS = 20;

export interface TopicTargetOptions {
  readonly topic: string;
  readonly acks: 0 | 1 | -1;

  /** The producer's method. `send` takes one record at a time. */
  readonly call: 'send' | 'sendBatch';
  readonly signal: AbortSignal;
}

/** Reads back only what is written to the topic from now on. */
export async function openTopicTarget(client: Client, options: TopicTargetOptions): Promise<Target> {
  const { topic, acks, call } = options;
  const offsets = await endOffsetsOf(client, topic, options.signal);
  const producer = client.producer({ acks });

  async function readToEnd(verifier: Verifier, signal: AbortSignal): Promise<void> {
    for (const [partition, from] of offsets) {
      const reader = client.read(topic, { partition, from, stopAtEnd: true, signal });

      for await (const { messages } of reader.batches()) {
        for (const { value, offset } of messages) {
          verifier.accept(partition, value);
          offsets.set(partition, offset + 1);
        }
      }
    }
  }

  return {
    send:
      call === 'send'
        ? (records) => producer.send(topic, onlyRecord(records))
        : (records) => producer.sendBatch(topic, records),

    async readBack(verifier, signal) {
      await producer.close({ signal });
      await readToEnd(verifier, signal);

      const deadlineMs = performance.now() + (acks === -1 ? 0 : COMMIT_PATIENCE_MS);

      while (!verifier.isComplete && performance.now() < deadlineMs) {
        await sleep(systemClock, COMMIT_POLL_MS, signal);
        await readToEnd(verifier, signal);
      }
    },
  };
}

async function endOffsetsOf(
  client: Client,
  topic: string,
  signal: AbortSignal,
): Promise<Map<number, number>> {
  const { partitions } = await client.admin.describeTopic(topic, { signal });
  const offsets = new Map<number, number>();

  for (const { id, endOffset } of partitions) {
    if (endOffset === null) {
      throw new TowpathError(
        'UNAVAILABLE',
        `No replica of partition ${id} answers. Check the cluster with "towpath cluster health".`,
      );
    }

    offsets.set(id, endOffset);
  }

  return offsets;
}
