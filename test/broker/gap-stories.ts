// The ways in which the stories of readers and subscribers get gaps and open transactions into `orders`.

import { create } from '@bufbuild/protobuf';
import { Deferred } from '../../src/base/deferred.js';
import { methods } from '../../src/protocol/methods.js';

export const COMPACTED = { cleanup: 'compact' };

export const call = (s, name, request) =>
  s.cluster.call(1, name, create(methods[name].request.schema, request));

/** A value's key is its first letter. */
export const keyed = (...values) => values.map((value) => ({ key: value[0], value }));

/** Resolves once the records are written, each in a batch of its own, with their ids and the two ways to end. */
export async function begin(s, values) {
  const [written, verdict] = [new Deferred<string[]>(), new Deferred()];
  const ended = s.client.producer().transaction(async (transaction) => {
    const ids = [];

    for (const value of values) {
      ids.push((await transaction.send('orders', { key: value[0], value })).id);
    }

    written.resolve(ids);
    await verdict.promise;
  });
  const whenStable = async (): Promise<void> => {
    await s.cluster.until(
      async () => (await s.admin.describeTopic('orders')).partitions[0].openTransaction === null,
    );
    await s.cluster.sleep(500);
  };

  return {
    ids: await written.promise,
    commit: () => (verdict.resolve(), ended.then(whenStable)),
    abort: () => (verdict.reject(new Error('No.')), ended.catch(whenStable)),
  };
}

export async function commit(s, values) {
  await (await begin(s, values)).commit();
}

export async function abort(s, values) {
  await (await begin(s, values)).abort();
}
