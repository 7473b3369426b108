// The checker of Kafka's groups finds each kind of anomaly, and nothing in a sound history.

import { test } from 'tap';
import { checkOffsets, OffsetHistory } from './check-offsets.js';

function judge(tell) {
  const history = new OffsetHistory();
  const send = (offset, generation = 1) => history.sent('t/0', generation, offset);

  tell({
    history,
    send,
    commit(offset, generation) {
      const commit = send(offset, generation);

      history.acknowledged(commit);

      return commit;
    },
    fetch: ({ offset = -1, id = '' } = {}) => history.fetched('t/0', history.nextStep(), offset, id),
  });

  return Object.keys(checkOffsets(history).counts);
}

test('a commit without an answer may take effect late, within its generation', async (t) => {
  const story = (laterGeneration) =>
    judge(({ send, commit, fetch }) => {
      const unanswered = send(3);

      fetch();
      commit(5, laterGeneration);
      fetch(unanswered);
    });

  t.same([story(1), story(2)], [[], ['cursor-went-back']]);
});

test('an acknowledged commit must be shown from then on', async (t) => {
  t.same(
    judge(({ commit, fetch }) => fetch([commit(3), commit(5)][1])),
    [],
  );
  t.same(
    judge(({ commit, fetch }) => fetch([commit(3), commit(5)][0])),
    ['cursor-went-back'],
  );
  t.same(
    judge(({ commit, fetch }) => fetch(void commit(3))),
    ['cursor-went-back'],
  );
});

test('an offset that was refused, or never sent, is found', async (t) => {
  t.same(
    judge(({ send, fetch }) => fetch(Object.assign(send(3), { isRefused: true }))),
    ['stale-ack-counted'],
  );
  t.same(
    judge(({ commit, fetch }) => fetch({ ...commit(3), offset: 4 })),
    ['stale-ack-counted'],
  );
});

test('a partition has one owner in a generation', async (t) => {
  const story = (generation) =>
    judge(({ history }) => {
      history.assigned('t/0', 1, 'first');
      history.assigned('t/0', generation, 'second');
    });

  t.same([story(2), story(1)], [[], ['two-owners']]);
});
