// Turns a request into the command that carries it out, or refuses it. It changes nothing.

import type { ChangeRequest } from '../gen/towpath/internal/v1/peer_pb.js';
import { decideAccess } from './access/decide-access.js';
import { decideCluster, decideRegistration } from './cluster/decide-cluster.js';
import { decideMemberChange } from './subscriptions/decide-members.js';
import { decideBeginRestore, decideFinishRestore } from './backup/decide-restore.js';
import { decideFinishedSeek, decideSubscription } from './subscriptions/decide-subscription.js';
import { decideBeginImport, decideFinishImport } from './topics/decide-import.js';
import {
  decideCreateTopic,
  decideDeadLetters,
  decideDeleteTopic,
  decideGroupsTopic,
  decideUpdateTopic,
} from './topics/decide-topic.js';
import { type DecisionContext, type Decision, unknownChange } from './decision.js';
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
  context: DecisionContext,
  { change }: ChangeRequest,
  catalog?: MetadataState,
): Decision {
  if (!ALLOWED_IN_RESTORE.includes(change.case)) {
    context.state.checkIsOpen();
  }

  checkExpectation(context.state, change);

  switch (change.case) {
    case 'registerNode':
      return decideRegistration(context, change.value);
    case 'cluster':
      return decideCluster(context, change.value);
    case 'createTopic':
      return withinBudget(context.state, decideCreateTopic(context, change.value));
    case 'updateTopic':
      return withinBudget(context.state, decideUpdateTopic(context, change.value));
    case 'deleteTopic':
      return decideDeleteTopic(context, change.value);
    case 'subscription':
      return withinBudget(context.state, decideSubscription(context, change.value));
    case 'changeMembers':
      return withinBudget(context.state, decideMemberChange(context, change.value));
    case 'finishSeek':
      return decideFinishedSeek(context, change.value);
    case 'openDeadLetters':
      return decideDeadLetters(context, change.value);
    case 'openGroups':
      return decideGroupsTopic(context);
    case 'access':
      return { subjectId: 0, access: decideAccess(context, change.value) };
    case 'beginRestore':
      return decideBeginRestore(context, change.value, catalog);
    case 'finishRestore':
      return decideFinishRestore(context, change.value);
    case 'beginImport':
      return withinBudget(context.state, decideBeginImport(context, change.value));
    case 'finishImport':
      return decideFinishImport(context, change.value);
    case undefined:
      throw unknownChange();
  }
}
