import { create, toBinary } from '@bufbuild/protobuf';
import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import { MetadataCommandSchema } from '../../src/gen/towpath/internal/v1/metadata_pb.js';
import { AuthorSchema, ChangeRequestSchema } from '../../src/gen/towpath/internal/v1/peer_pb.js';
import { decide } from '../../src/metadata/decide.js';
import { foundingRoster } from '../../src/metadata/roster.js';
import { MetadataState } from '../../src/metadata/state.js';

const LONG = { description: 'd'.repeat(1024), sensitiveFields: { names: ['f'.repeat(1000)] } };

function foundCluster() {
  const state = new MetadataState();
  const circumstances = { state, wallMs: 1, isUp: () => true, author: create(AuthorSchema) };
  const apply = (command) =>
    state.apply({ payload: toBinary(MetadataCommandSchema, create(MetadataCommandSchema, command)) });
  const change = (kind, value) =>
    apply(decide(circumstances, create(ChangeRequestSchema, { change: { case: kind, value } })));

  apply({
    change: { case: 'found', value: { clusterId: 'c', roster: foundingRoster(new Map([[1, 'a:1']])) } },
  });

  return { state, apply, change };
}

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
  t.equal(Math.round(state.snapshot().length / MIB), 12);
  t.doesNotThrow(() => change('updateTopic', { name: nameOf(1), settings: { retentionMs: -1n } }));

  change('deleteTopic', { name: nameOf(2) });
  change('deleteTopic', { name: nameOf(3) });
  t.doesNotThrow(createNext);
});
