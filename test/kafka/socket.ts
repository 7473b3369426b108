// The calls of the stories' Kafka client, on a connection to a real node.

import { SocketConnection } from './connection.js';
import { Kafka } from './stories.js';

/** It ends with its test. */
export function kafkaAt(t, address: string): Pick<Kafka, 'call' | 'signIn' | 'ask' | 'produce' | 'fetch'> {
  const connection = new SocketConnection(address);

  t.teardown(() => connection.close());

  return Object.assign(Object.create(Kafka.prototype), { call: connection.call.bind(connection) });
}
