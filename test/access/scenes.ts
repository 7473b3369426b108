// What the access tests share: a simulated cluster with access control on, and callers with chosen grants.

import { create } from '@bufbuild/protobuf';
import { test } from 'tap';
import { methods } from '../../src/protocol/methods.js';
import { SimCluster } from '../sim/sim-cluster.js';

export const ADMIN_PASSWORD = 'correct horse';
export const DENIED = { reason: 'PERMISSION_DENIED', code: 7 };
export const UNKNOWN = { reason: 'UNAUTHENTICATED', code: 16 };

export const PUBLISH = { publish: true };
export const SUBSCRIBE = { subscribe: true };
export const MANAGE = { manage: true };

/** `billing` is an application, and `@support` a role. */
export function granteeOf(name) {
  return {
    kind: name.startsWith('@')
      ? { case: 'role', value: name.slice(1) }
      : { case: 'application', value: name },
  };
}

export class Scene {
  constructor(readonly cluster: SimCluster) {}

  /** Calls as the holder of a token. */
  as(token, node = 1) {
    return (name, request = {}) =>
      this.cluster.call(node, name, create(methods[name].request.schema, request), undefined, token);
  }

  admin(name, request = {}) {
    return this.as(this.cluster.adminToken)(name, request);
  }

  async topics(...names) {
    for (const name of names) {
      await this.admin('createTopic', { name });
    }
  }

  grant(topic, grantee, rights = {}) {
    return this.admin('setGrant', { grant: { topic, grantee: granteeOf(grantee), rights } });
  }

  revoke(topic, grantee) {
    return this.admin('removeGrant', { topic, grantee: granteeOf(grantee) });
  }

  async app(name, grants = {}) {
    const { token } = await this.admin('createApplication', { name });

    for (const [topic, rights] of Object.entries(grants)) {
      await this.grant(topic, name, rights);
    }

    return this.callerOf(token);
  }

  async user(name, roles = []) {
    await this.admin('createUser', { name, password: `${name}'s password`, roles });

    return this.callerOf(`${name}:${name}'s password`);
  }

  async callerOf(token) {
    const client = await this.cluster.connect(this.cluster.ids, { token });
    const producer = client.producer();

    return {
      token,
      client,
      call: this.as(token),
      send: (topic, value = 'v', tags = []) => producer.send(topic, { value, tags }),
      read: (topic, options = {}) => valuesOf(client.read(topic, { stopAtEnd: true, ...options })),
      follow: (topic, options = {}) => this.collect((take) => forEach(client.read(topic, options), take)),
      join: (topic, name, handle = (_message) => {}) =>
        this.collect((take) =>
          client
            .subscribe(topic, name, { create: false })
            .run({ eachMessage: async (message) => handle(take(message)) }),
        ),
    };
  }

  /** Publishes as the admin. Each value is a record, or the value of one. */
  async send(topic, ...values) {
    this.producer ??= (await this.cluster.connect()).producer();
    await this.producer.sendBatch(
      topic,
      values.map((value) => (typeof value === 'object' ? value : { value })),
    );
  }

  stored(topic) {
    return this.cluster.valuesOn(1, topic);
  }

  /** An endpoint that takes every post, unless `isDown` is set. */
  endpoint(url) {
    const endpoint = { values: [], isDown: false };

    this.cluster.outbound.receivers.set(url, ({ body }) =>
      endpoint.isDown ? { error: 'Down.' } : void endpoint.values.push(Buffer.from(body).toString()),
    );

    return endpoint;
  }

  collect(run) {
    const stream = { values: [], failure: undefined };
    const take = (message) => {
      stream.values.push(String(message.value));

      return message;
    };

    run(take).catch((error) => (stream.failure = error));

    return stream;
  }
}

async function forEach(messages, take) {
  for await (const message of messages) {
    take(message);
  }
}

async function valuesOf(messages) {
  const values: string[] = [];

  await forEach(messages, (message) => values.push(String(message.value)));

  return values.sort();
}

export function scene(name, tell) {
  void test(name, (t) =>
    SimCluster.run({ adminPassword: ADMIN_PASSWORD }, (cluster) => tell(t, new Scene(cluster))),
  );
}
