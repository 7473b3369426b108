// kafkajs as the producer and the group member that kafka-clients.ts describes.

import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import kafkajs from 'kafkajs';
import { sendInput } from './kafka-input.js';

const [role, options] = process.argv.slice(2);
const { name, servers, ca, mechanism, username, password, compression, topics } = JSON.parse(options);
const retry = { retries: 100, initialRetryTime: 100, maxRetryTime: 500 };
const kafka = new kafkajs.Kafka({
  brokers: servers,
  ssl: { ca: readFileSync(ca) },
  sasl: { mechanism, username, password },
  connectionTimeout: 10_000,
  retry,
  logCreator:
    () =>
    ({ log }) =>
      console.error(log.message, log.error ?? ''),
});

async function produce() {
  const producer = kafka.producer({
    idempotent: true,
    retry,
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  });
  const code = kafkajs.CompressionTypes[compression.toUpperCase()];

  await producer.connect();
  await sendInput((messages) => producer.send({ topic: name, compression: code, messages }));
  await producer.disconnect();
}

async function consume() {
  const consumer = kafka.consumer({
    groupId: name,
    sessionTimeout: 10_000,
    heartbeatInterval: 500,
    maxWaitTimeInMs: 200,
    minBytes: 10_000,
  });
  const interrupted = once(process, 'SIGINT');

  await consumer.subscribe({ topics, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ topic, partition, message }) =>
      console.log(`${topic} ${partition} ${message.offset} ${String(message.value)}`),
  });
  await interrupted;
  await consumer.disconnect();
}

await (role === 'produce' ? produce() : consume());
