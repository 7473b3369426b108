// Turns a request into the command that carries it out, or refuses it. It changes nothing.

import type { ChangeRequest } from '../gen/towpath/internal/v1/peer_pb.js';
import { decideAccess } from './access/decide-access.js';
import { decideCluster, decideRegistration } from './cluster/decide-cluster.js';
import { decideRegrouping } from './subscriptions/decide-members.js';
import { decideBeginRestore, decideFinishRestore } from './backup/decide-restore.js';
import { decideFinishedMove, decideSubscription } from './subscriptions/decide-subscription.js';
import {
  decideCreateTopic,
  decideDeadLetters,
  decideDeleteTopic,
  decideUpdateTopic,
} from './topics/decide-topic.js';
import { type Circumstances, type Decision, unknownChange } from './decision.js';
import { checkExpectation } from './expectation.js';
import { withinBudget } from './size-budget.js';
import type { MetadataState } from './state.js';

/** Nodes may come and go during a restore, and people sign in. */
const ALLOWED_IN_RESTORE: readonly ChangeRequest['change']['case'][] = [
  'registerNode',
  'cluster',
  'access',
  'beginRestore',
  'finishRestore',
];

/** `catalog` is that of a restore which is to begin, already decoded. */
export function decide(
  circumstances: Circumstances,
  { change }: ChangeRequest,
  catalog?: MetadataState,
): Decision {
  if (!ALLOWED_IN_RESTORE.includes(change.case)) {
    circumstances.state.checkIsOpen();
  }

  checkExpectation(circumstances.state, change);

  switch (change.case) {
    case 'registerNode':
      return decideRegistration(circumstances, change.value);
    case 'cluster':
      return decideCluster(circumstances, change.value);
    case 'createTopic':
      return withinBudget(circumstances.state, decideCreateTopic(circumstances, change.value));
    case 'updateTopic':
      return withinBudget(circumstances.state, decideUpdateTopic(circumstances, change.value));
    case 'deleteTopic':
      return decideDeleteTopic(circumstances, change.value);
    case 'subscription':
      return withinBudget(circumstances.state, decideSubscription(circumstances, change.value));
    case 'regroup':
      return withinBudget(circumstances.state, decideRegrouping(circumstances, change.value));
    case 'finishMove':
      return decideFinishedMove(circumstances, change.value);
    case 'openDeadLetters':
      return decideDeadLetters(circumstances, change.value);
    case 'access':
      return { subjectId: 0, access: decideAccess(circumstances, change.value) };
    case 'beginRestore':
      return decideBeginRestore(circumstances, change.value, catalog);
    case 'finishRestore':
      return decideFinishRestore(circumstances, change.value);
    case undefined:
      throw unknownChange();
  }
}
