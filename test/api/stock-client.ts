// A client made of grpc-js, with its default limits, and the public schemas. It shares no codec with the broker.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Client, credentials, Metadata } from '@grpc/grpc-js';
import { AdminService } from '../../src/gen/towpath/v1/admin_pb.js';
import { BrokerService } from '../../src/gen/towpath/v1/broker_pb.js';
import { ErrorSchema } from '../../src/gen/towpath/v1/error_pb.js';
import { startBroker } from '../../src/testing/index.js';

const METHODS = { ...BrokerService.method, ...AdminService.method };

/** A request that is already bytes is sent as it is. */
function wireOf(methodName) {
  const { parent, name, input, output } = METHODS[methodName];

  return [
    `/${parent.typeName}/${name}`,
    (request) => (Buffer.isBuffer(request) ? request : Buffer.from(toBinary(input, create(input, request)))),
    (bytes) => fromBinary(output, bytes),
  ];
}

/** grpc-js destroys a stream on an error, which loses the responses that came before it. */
function follow(stream) {
  const status = new Promise((resolve) => stream.on('status', resolve));
  let hasEnded = false;

  stream.on('error', () => {});
  stream.on('end', () => (hasEnded = true));

  /** The next response, or nothing once the stream has ended. Between calls, the client does not read. */
  async function next() {
    while (!hasEnded) {
      const response = stream.read();

      if (response !== null) {
        return response;
      }

      await new Promise((resolve) => {
        const wake = () => resolve(stream.off('readable', wake).off('end', wake));

        stream.on('readable', wake).on('end', wake);
      });
    }

    return undefined;
  }

  async function rest() {
    const responses = [];

    for (let response = await next(); response !== undefined; response = await next()) {
      responses.push(response);
    }

    return responses;
  }

  return { stream, status, next, rest };
}

export class StockClient {
  constructor(address, token?) {
    this.address = address;
    this.headers = Metadata.fromHttp2Headers(token === undefined ? {} : { authorization: `Bearer ${token}` });
    this.grpc = new Client(address, credentials.createInsecure(), {
      'grpc.enable_http_proxy': 0,
      'grpc.use_local_subchannel_pool': 1,
    });
  }

  /** Returns the call, by which it can be cancelled, beside its response. */
  start(method, request, options = {}) {
    let call;
    const response = new Promise((resolve, reject) => {
      call = this.grpc.makeUnaryRequest(...wireOf(method), request, this.headers, options, (error, value) =>
        error ? reject(error) : resolve(value),
      );
    });

    return { call, response };
  }

  call(method, request, options) {
    return this.start(method, request, options).response;
  }

  /** Makes a call that must fail, and returns what its status and trailers say. */
  refusal(method, request) {
    return this.call(method, request).then(() => {
      throw new Error(`The ${method} call was not refused.`);
    }, failureOf);
  }

  read(request) {
    return follow(this.grpc.makeServerStreamRequest(...wireOf('read'), request, this.headers));
  }

  produce() {
    return follow(this.grpc.makeBidiStreamRequest(...wireOf('produce'), this.headers));
  }

  publish(topic, values, fields = {}) {
    return this.call('publish', { topic, records: recordsOf(values), ...fields });
  }

  /** Every record that a read delivers before it stops at the end. */
  async stored(topic, fields = {}) {
    const reading = this.read({ topic, stopAtEnd: true, ...fields });
    const responses = await reading.rest();
    const { code, details } = await reading.status;

    if (code !== 0) {
      throw new Error(`The read failed: ${details}`);
    }

    return deliveredBy(...responses);
  }

  async storedValues(topic, fields) {
    return valuesOf(await this.stored(topic, fields));
  }

  close() {
    this.grpc.close();
  }
}

/** A one-node broker with the given topics, as settings by name, and a client of it. */
export async function brokerWith(t, topics = {}) {
  const broker = await startBroker();
  const client = new StockClient(broker.address);

  t.teardown(async () => {
    client.close();
    await broker.close();
  });

  for (const [name, settings] of Object.entries(topics)) {
    await client.call('createTopic', { name, settings });
  }

  return { broker, client };
}

export function failureOf({ code, details, metadata }) {
  const [reason] = metadata.get('towpath-reason');
  const [errorBytes] = metadata.get('towpath-error-bin');

  return { code, details, reason, error: errorBytes && fromBinary(ErrorSchema, errorBytes) };
}

export function recordsOf(values) {
  return values.map((value) => ({ value: Buffer.from(value) }));
}

/** The records of Read or Fetch responses, each with its place. */
export function deliveredBy(...responses) {
  return responses
    .flatMap(({ batches }) => batches)
    .flatMap(({ partition, baseOffset, appendTimeMs, idPrefix, batch }) =>
      batch.records.map((record, place) => {
        const offset = Number(baseOffset) + place;

        return { partition, offset, id: idPrefix + offset, appendTimeMs, record };
      }),
    );
}

export function valuesOf(delivered) {
  return delivered.map(({ record }) => Buffer.from(record.value).toString());
}

export function countTo(count) {
  return Array.from({ length: count }, (_, number) => number);
}
