// The steps by which a leader takes its group to the wanted members.

import { test } from 'tap';
import { applyChange } from '../../src/raft/configuration.js';
import { nextStep } from '../../src/replication/steering.js';

/** Follows the steps until there is none. */
function stepsOf(voters, wanted, { behind = [], unfit = [], epoch = 0 } = {}) {
  const view = {
    leader: voters[0],
    hasCaughtUp: (node) => !behind.includes(node),
    mayFill: (node) => !unfit.includes(node),
  };
  const goal = { learners: [], epoch: 1, ...wanted };
  const steps = [];
  let current = { voters, learners: [], epoch };

  for (let step = nextStep(current, goal, view); step !== undefined; step = nextStep(current, goal, view)) {
    steps.push(`${step.kind} ${step.node ?? step.voters}`);

    if (step.kind === 'hand-over') {
      view.leader = step.node;
    } else {
      current = { ...applyChange(current, step), epoch: goal.epoch };
    }
  }

  return steps;
}

test('a newcomer votes before anyone leaves, and a leader hands over before it does', async (t) => {
  t.same(stepsOf([1, 2, 3], { voters: [4, 2, 3] }), [
    'add-learner 4',
    'promote 4',
    'hand-over 4',
    'remove 1',
    'reorder 4,2,3',
  ]);
});

test('a move waits for a newcomer that is behind, or cannot be filled', async (t) => {
  t.same(stepsOf([1, 2, 3], { voters: [1, 2, 4] }, { behind: [4] }), ['add-learner 4']);
  t.same(stepsOf([1, 2, 3], { voters: [1, 2, 4] }, { unfit: [4] }), []);
});

test('no voter leaves if the rest would lack a majority, and one that is down leaves first', async (t) => {
  t.same(stepsOf([1, 2, 3], { voters: [1, 2] }, { behind: [2] }), []);
  t.same(stepsOf([1, 2, 3], { voters: [1] }, { behind: [3] }), ['remove 3', 'remove 2']);
});

test('a voter that is wanted as a learner is demoted', async (t) => {
  t.same(stepsOf([1, 2], { voters: [1], learners: [2, 3] }, { unfit: [3] }), ['add-learner 3', 'demote 2']);
});

test('a leader that knows only an older plan leaves the group alone', async (t) => {
  t.same(stepsOf([1, 2, 4], { voters: [1, 2, 3] }, { epoch: 2 }), []);
});
