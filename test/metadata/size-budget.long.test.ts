import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import { foundCluster } from './found-cluster.js';

const LONG = { description: 'd'.repeat(1024), sensitiveFields: { names: ['f'.repeat(1000)] } };

test('long topics are refused before the metadata outgrows a peer frame, and what is there can still be changed', async (t) => {
  const { state, apply, change } = foundCluster();
  const nameOf = (id) => `t${id}`.padEnd(249, '_');
  const createNext = () => change('createTopic', { name: nameOf(state.nextTopicId), settings: LONG });

  createNext();

  // Copies fill most of the room faster than decisions would.
  const { stored } = state.topicsById.get(1);

  for (let id = 2; id <= 5300; id += 1) {
    apply({
      change: { case: 'putTopic', value: { ...stored, topic: { ...stored.topic, id, name: nameOf(id) } } },
    });
  }

  t.throws(() => Array.from({ length: 200 }, createNext), {
    reason: 'LIMIT_REACHED',
    message: /12MiB of topics/,
  });
  t.equal(Math.round(Buffer.concat([...state.snapshotInPieces()]).length / MIB), 12);
  t.doesNotThrow(() => change('updateTopic', { name: nameOf(1), settings: { retentionMs: -1n } }));

  change('deleteTopic', { name: nameOf(2) });
  change('deleteTopic', { name: nameOf(3) });
  t.doesNotThrow(createNext);
});
