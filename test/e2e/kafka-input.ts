// The input of a Node program that stands in for kcat's producer.

import { createInterface } from 'node:readline';

export const PARTITIONS = 3;

/**
 * Both Node clients number their batches soundly only with one send at a time for each partition. So each send has the
 * records that came for one partition during its last. A failure ends the process.
 */
export async function sendInput(
  send: (records: { key: string; value: string; partition: number }[]) => Promise<unknown>,
) {
  const lanes = Array.from({ length: PARTITIONS }, () => ({
    waiting: [],
    sent: Promise.resolve<unknown>(undefined),
  }));

  for await (const line of createInterface({ input: process.stdin })) {
    const [key, value] = line.split(':');
    const partition = key.charCodeAt(0) % PARTITIONS;
    const lane = lanes[partition];

    if (lane.waiting.push({ key, value, partition }) === 1) {
      lane.sent = lane.sent.then(() => send(lane.waiting.splice(0)));
    }
  }

  await Promise.all(lanes.map(({ sent }) => sent));
}
