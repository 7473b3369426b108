// @platformatic/kafka as the producer and the group member that kafka-clients.ts describes.

import { readFileSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { Consumer, Producer, stringDeserializers, stringSerializers } from '@platformatic/kafka';
import { sendInput } from './kafka-input.js';

const RETRY_DELAY_MS = 250;

const [role, options] = process.argv.slice(2);
const { name, servers, ca, mechanism, username, password, compression, topics, instanceId } =
  JSON.parse(options);
const common = {
  clientId: name,
  bootstrapBrokers: servers,
  tls: { ca: readFileSync(ca) },
  sasl: { mechanism, username, password },
  retries: 2,
  retryDelay: RETRY_DELAY_MS,
};

/**
 * This client's own retries all go to the node that failed, so a program must send again itself. A send that has failed
 * has used up no sequence numbers, so the next leader knows its repeat for one.
 */
async function sendUntilAcknowledged(producer, messages) {
  for (;;) {
    try {
      return await producer.send({ messages });
    } catch (error) {
      console.error(error.message, error.findBy?.('code', 'PLT_KFK_PROTOCOL')?.apiId ?? '');
      await pause(RETRY_DELAY_MS);
      producer.clearMetadata();
    }
  }
}

async function produce() {
  const producer = new Producer({ ...common, idempotent: true, compression, serializers: stringSerializers });

  await sendInput((records) =>
    sendUntilAcknowledged(
      producer,
      records.map((record) => ({ ...record, topic: name })),
    ),
  );
  await producer.close();
}

/**
 * This client never looks for its coordinator a second time, so the program ends on any failure, and is started again.
 * As a static member, it then takes its own place at once.
 */
async function consume() {
  const consumer = new Consumer({
    ...common,
    groupId: name,
    groupInstanceId: instanceId,
    deserializers: stringDeserializers,
    sessionTimeout: 10_000,
    heartbeatInterval: 500,
    maxWaitTime: 200,
    minBytes: 10_000,
  });
  const stream = await consumer.consume({
    topics,
    mode: 'committed',
    fallbackMode: 'earliest',
    autocommit: 500,
  });

  consumer.on('consumer:heartbeat:error', ({ error }) => stream.destroy(error));
  process.once('SIGINT', () => void stream.close());

  for await (const { topic, partition, offset, value } of stream) {
    console.log(`${topic} ${partition} ${offset} ${value}`);
  }

  await consumer.close();
}

await (role === 'produce' ? produce() : consume());
