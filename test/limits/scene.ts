// A broker, and the requests that the table of limits makes of it. A request that is refused rejects with the cause.

import { once } from 'node:events';
import { connect } from 'node:net';
import { fromBinary, fromJson, toBinary } from '@bufbuild/protobuf';
import { parseAddress } from '../../src/base/address.js';
import { MIB } from '../../src/base/units.js';
import { SubscribeRequestSchema, SubscribeResponseSchema } from '../../src/gen/towpath/v1/broker_pb.js';
import { startBroker } from '../../src/testing/index.js';
import { JSON_TYPE, send } from '../api/http-client.js';
import { countTo, StockClient } from '../api/stock-client.js';

/** What the table's requests could store, by the call that lists it. */
const LISTS = [
  ['AdminService/ListTopics', {}],
  ['AdminService/ListSubscriptions', { topic: 'quiet' }],
  ['AccessService/ListApplications', {}],
  ['AccessService/ListUsers', {}],
  ['AccessService/ListGrants', { topic: 'quiet' }],
] as const;

export function names(count) {
  return countTo(count).map((number) => `name-${number}`);
}

export class Scene {
  lastNumber = 0;

  constructor(broker) {
    this.httpAddress = broker.httpAddress;
    this.grpc = new StockClient(broker.address);

    // For push subscriptions. Their topic stays empty, so nothing is posted.
    this.url = `http://${broker.httpAddress}/`;
  }

  /** Records go to the topic `orders`, and subscriptions are on `quiet`. */
  static async start(t) {
    const broker = await startBroker();
    const scene = new Scene(broker);

    t.teardown(async () => {
      scene.grpc.close();
      await broker.close();
    });
    await scene.topic({ maxMessageBytes: 8 * MIB }, { name: 'orders' });
    await scene.topic({}, { name: 'quiet' });
    await scene.subscription({}, { name: 'pulled' });
    await scene.subscription({ url: scene.url }, { name: 'pushed' });
    await Promise.all(names(33).map((name) => scene.create('AccessService/CreateRole', { name })));

    return scene;
  }

  async post(path, body, headers = {}) {
    const response = await send(this.httpAddress, path, { headers, body });

    if (response.status !== 200) {
      throw new Error(`${response.status} ${response.body.message}`);
    }

    return response.body;
  }

  /** White space brings the body up to the size, if one is given. */
  call(method, request, bodyBytes = 0) {
    return this.post(`/towpath.v1.${method}`, JSON.stringify(request).padEnd(bodyBytes), JSON_TYPE);
  }

  create(method, fields) {
    this.lastNumber += 1;

    return this.call(method, { name: `made-${this.lastNumber}`, ...fields });
  }

  topic(settings, fields = {}) {
    return this.create('AdminService/CreateTopic', { settings, ...fields });
  }

  subscription(settings, fields = {}) {
    return this.create('AdminService/CreateSubscription', { topic: 'quiet', settings, ...fields });
  }

  /** A field that no schema has brings the request up to the size. */
  paddedGrpcCall(method, start, sizeBytes) {
    const tag = Buffer.of(0xa2, 0x06);
    const paddingBytes = sizeBytes - start.length - tag.length - 4;
    const length = countTo(4).map(
      (place) => (Math.floor(paddingBytes / 128 ** place) % 128) + (place < 3 ? 128 : 0),
    );

    return this.grpc.call(method, Buffer.concat([Buffer.from(start), tag, Buffer.from(length)], sizeBytes));
  }

  async produce(batches) {
    const { stream, next, status } = this.grpc.produce();

    stream.end({ batches });

    if ((await next()) === undefined) {
      throw new Error((await status).details);
    }
  }

  async join(fields) {
    const stream = this.grpc.grpc.makeBidiStreamRequest(
      '/towpath.v1.BrokerService/Subscribe',
      (request) => Buffer.from(toBinary(SubscribeRequestSchema, fromJson(SubscribeRequestSchema, request))),
      (bytes) => fromBinary(SubscribeResponseSchema, bytes),
    );

    stream.write({ join: { topic: 'quiet', subscription: 'pulled', ...fields } });
    await once(stream, 'data');
    stream.on('error', () => {}).cancel();
  }

  async stored() {
    const { partitions } = await this.call('AdminService/GetTopic', { name: 'orders' });
    const lists = await Promise.all(LISTS.map(([method, request]) => this.call(method, request)));

    // A member of an earlier row may be leaving.
    return JSON.stringify([partitions, lists], (key, value) => (key === 'memberCount' ? undefined : value));
  }
}

/** Asks for `/healthz` on a new connection, which stays open. The status is absent if it was dropped instead. */
export async function probe(httpAddress, headers = '') {
  const socket = connect(parseAddress(httpAddress))
    .setEncoding('latin1')
    .on('error', () => {});

  socket.write(`GET /healthz HTTP/1.1\r\nHost: localhost\r\n${headers}\r\n`);

  const answer = await new Promise<string>((resolve) =>
    socket.once('data', resolve).once('close', () => resolve('')),
  );

  return { socket, status: answer === '' ? undefined : Number(answer.split(' ')[1]) };
}
