// A client's TCP connection to a server that answers Kafka's requests, in the order in which they were sent.

import { once } from 'node:events';
import { connect } from 'node:net';
import type { Address } from '../../src/base/address.js';
import { Deferred } from '../../src/base/deferred.js';
import { Queue } from '../../src/base/queue.js';
import { splitter } from '../ceiling/splitter.js';
import type { Sandbox } from '../sandbox.js';
import { messageLength, REQUEST_ID_POSITION, RESPONSE_ID_POSITION } from './frame.js';

/** Numbers a request, sends it, and resolves with the response. Until then the request must not be changed. */
export type Exchange = (request: Buffer) => Promise<Buffer>;

export async function openConnection({ host, port }: Address, sandbox: Sandbox): Promise<Exchange> {
  const socket = connect({ host, port, noDelay: true });
  const unanswered = new Queue<Deferred<Buffer>>();
  let failure = new Error('The server closed the connection.');
  let requests = 0;
  let responses = 0;

  function onResponse(response: Buffer): void {
    const correlationId = response.readInt32BE(RESPONSE_ID_POSITION);

    responses += 1;

    if (correlationId === responses) {
      unanswered.shift()?.resolve(response);
    } else {
      socket.destroy(new Error(`The server answered request ${correlationId}, not ${responses}.`));
    }
  }

  socket.on('data', splitter(messageLength, onResponse));
  socket.on('error', (error) => (failure = error));
  socket.on('close', () => unanswered.drain().forEach((reply) => reply.reject(failure)));
  sandbox.onClose(() => socket.destroy());
  await once(socket, 'connect');

  return (request) => {
    if (socket.destroyed) {
      return Promise.reject(failure);
    }

    const reply = new Deferred<Buffer>();

    requests += 1;
    request.writeInt32BE(requests, REQUEST_ID_POSITION);
    unanswered.push(reply);
    socket.write(request);

    return reply.promise;
  };
}
