// Both client ports in front of a stand-in for the broker, and plain HTTP/2 calls that can be left unfinished.

import { once } from 'node:events';
import { connect } from 'node:http2';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { create, toBinary } from '@bufbuild/protobuf';
import { ClientPort } from '../../src/api/client-port.js';
import { GrpcServer } from '../../src/api/grpc/server.js';
import { HttpServer } from '../../src/api/http/server.js';
import { Traffic } from '../../src/api/traffic/traffic.js';
import { PublishRequestSchema } from '../../src/gen/towpath/v1/broker_pb.js';
import { FakeLogger } from '../sim/fake-logger.js';

export function framed(message: Uint8Array, isCompressed = false): Buffer {
  const prefix = Buffer.alloc(5, Number(isCompressed));

  prefix.writeUInt32BE(message.length, 1);

  return Buffer.concat([prefix, message]);
}

export function publishOf(bytes: number): Uint8Array {
  const records = [{ value: Buffer.alloc(bytes) }];

  return toBinary(PublishRequestSchema, create(PublishRequestSchema, { topic: 'orders', records }));
}

export function sessionTo(t, address: string) {
  const session = connect(`http://${address}`, { maxSessionMemory: 1000 }).on('error', () => {});

  // A test can end inside one of the session's own callbacks, where to destroy it corrupts Node's memory.
  t.teardown(() => nextTurn().then(() => session.destroy()));

  return session;
}

/** The outcome is the call's reason, or else its status, or the code with which it was reset. */
export function begin(session, method: string, headers = {}) {
  const path = method.startsWith('/') ? method : `/towpath.v1.BrokerService/${method}`;
  const stream = session.request({
    ':method': 'POST',
    ':path': path,
    'content-type': 'application/grpc',
    ...headers,
  });
  const outcome = new Promise((resolve) => {
    const read = (fields) =>
      fields['grpc-status'] && resolve(fields['towpath-reason'] ?? fields['grpc-status']);

    stream.on('response', read).on('trailers', read);
    stream.on('error', () => {}).on('close', () => resolve(`reset ${stream.rstCode}`));
  });

  return { stream, outcome };
}

export function call(session, method: string, body: Buffer, headers = {}): Promise<unknown> {
  const { stream, outcome } = begin(session, method, headers);

  stream.end(body).resume();

  return outcome;
}

/** The answer to a ping comes after all that was sent before it has been read. */
export async function roundTrips(sessions, count = 1): Promise<void> {
  await Promise.all(sessions.map((session) => session.connecting && once(session, 'connect')));

  for (let trip = 0; trip < count; trip += 1) {
    await Promise.all(sessions.map((session) => promisify(session.ping.bind(session))()));
  }
}

export async function portsWith(t, api) {
  const checks: (() => void)[] = [];
  const traffic = new Traffic({ after: (_, callback) => ({ cancel() {}, place: checks.push(callback) }) });
  const logger = new FakeLogger();
  const grpc = new GrpcServer(Promise.resolve(api), logger, traffic);
  const port = new ClientPort({ grpc }, logger);
  const http = new HttpServer(Promise.resolve(api), {
    logger,
    traffic,
    hostNames: 'any',
    isReady: () => true,
  });
  const address = `127.0.0.1:${await port.listen('127.0.0.1:0')}`;

  t.teardown(() => Promise.all([grpc.close(), http.close()]).then(() => port.close()));

  return {
    httpAddress: `127.0.0.1:${await http.listen('127.0.0.1:0')}`,
    connect: () => sessionTo(t, address),

    /** Lets half a second pass for clients that may have stalled. */
    checkPace: () => checks.splice(0).forEach((check) => check()),
  };
}
