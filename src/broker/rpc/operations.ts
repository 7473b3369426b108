// What each call does, and who may make it. A call that is missing here does not compile.

import { whyNotTrace } from '../../access/permits.js';
import * as rules from '../../access/rules.js';
import { checkTopicName, checkTreeName, ROOT } from '../../base/topic-name.js';
import type { MethodName, RequestOf } from '../../protocol/methods.js';
import type { Purpose } from '../gate.js';

/**
 * - `look` is not audited. A unary one is checked again before it is answered, and its answer may be thrown away.
 * - `change` is audited, with its intent stored before it begins.
 * - `write` carries data. There are too many to audit.
 */
export type Effect = 'look' | 'change' | 'write';

/** These two are opened before their first request. Each batch, and the join, is checked as it comes. */
type Duplex = 'produce' | 'subscribe';

interface Operation<Request> {
  readonly effect: Effect;
  readonly rule: rules.Rule<Request>;

  /** Whether fresh metadata is enough to let it in. Default: a quorum is asked first. */
  readonly trustsFresh?: true;
}

const { admins, anyone, control, managers, selfOrAdmins, use } = rules;

export const OPERATIONS: {
  readonly [Name in MethodName]: Operation<Name extends Duplex ? undefined : RequestOf<Name>>;
} = {
  publish: {
    effect: 'write',
    trustsFresh: true,
    rule: ({ permit }, { topic }) => permit.whyNot('publish', checkTopicName(topic)),
  },
  produce: { effect: 'write', rule: anyone },
  read: { effect: 'look', rule: rules.read },
  fetch: {
    effect: 'look',
    rule: ({ permit }, { topic, tags }) => permit.whyNotRead(checkTopicName(topic), tags),
  },
  subscribe: { effect: 'look', rule: anyone },
  pull: { effect: 'write', trustsFresh: true, rule: rules.consume },
  ack: { effect: 'write', trustsFresh: true, rule: rules.consume },
  nack: { effect: 'write', trustsFresh: true, rule: rules.consume },
  locate: {
    effect: 'look',
    rule: ({ permit }, { topic }) => (topic === '' ? undefined : permit.whyNotSee(checkTopicName(topic))),
  },

  // Only a transaction's coordinator knows whose its id is, and checks that.
  initTransactions: { effect: 'write', rule: ({ permit }) => permit.whyNotTransact() },
  commitTransaction: { effect: 'write', trustsFresh: true, rule: anyone },

  createTopic: { effect: 'change', rule: rules.createTopic },
  getTopic: { effect: 'look', rule: ({ permit }, { name }) => permit.whyNotSee(checkTopicName(name)) },
  listTopics: { effect: 'look', rule: anyone },
  listBranches: { effect: 'look', rule: anyone },
  listMessages: {
    effect: 'look',
    rule: ({ permit }, { topic, tags }) => permit.whyNotRead(checkTopicName(topic), tags),
  },
  updateTopic: { effect: 'change', rule: rules.updateTopic },
  deleteTopic: { effect: 'change', rule: rules.deleteTopic },
  compactTopic: {
    effect: 'change',
    rule: ({ permit }, { name }) => permit.whyNot('manage', checkTopicName(name)),
  },
  listScheduled: {
    effect: 'look',
    rule: ({ permit }, { topic }) => permit.whyNotRead(checkTopicName(topic), []),
  },
  cancelScheduled: {
    effect: 'change',
    rule: ({ permit }, { topic }) => permit.whyNotCancel(checkTopicName(topic)),
  },
  traceMessage: {
    effect: 'look',
    rule: ({ permit }, { topic }) => whyNotTrace(permit, checkTopicName(topic)),
  },

  createSubscription: { effect: 'change', rule: rules.createSubscription },
  getSubscription: { effect: 'look', rule: use },
  listSubscriptions: { effect: 'look', rule: anyone },
  listAttempts: { effect: 'look', rule: use },
  listDeadLetters: {
    effect: 'look',
    rule: (requester, request) =>
      requester.permit.whyNot('subscribe', checkTopicName(request.topic)) ?? use(requester, request),
  },
  updateSubscription: { effect: 'change', rule: rules.updateSubscription },
  renewSubscription: { effect: 'change', rule: control },
  seekSubscription: { effect: 'change', rule: control },
  retrySubscription: { effect: 'change', rule: control },
  rotateSubscriptionSecret: { effect: 'change', rule: control },
  testSubscription: { effect: 'change', rule: rules.testSubscription },
  redriveDeadLetters: { effect: 'change', rule: control },
  purgeDeadLetters: { effect: 'change', rule: control },
  deleteSubscription: {
    effect: 'change',
    rule: (requester, request) =>
      rules.isCreator(requester, request) ? undefined : control(requester, request),
  },

  // Only a group's coordinator knows whose it is, and checks that.
  listGroups: { effect: 'look', rule: anyone },
  getGroup: { effect: 'look', rule: anyone },
  seekGroup: { effect: 'change', rule: anyone },
  deleteGroup: { effect: 'change', rule: anyone },

  getCluster: { effect: 'look', rule: ({ permit }) => permit.whyNotManageTree(ROOT) },
  getMetricHistory: { effect: 'look', rule: rules.getMetricHistory },
  acceptLoss: { effect: 'change', rule: admins },
  rebalanceCluster: { effect: 'change', rule: admins },
  drainNode: { effect: 'change', rule: admins },
  removeNode: { effect: 'change', rule: admins },

  getCaller: { effect: 'look', rule: anyone },
  signIn: { effect: 'change', rule: anyone },
  signOut: { effect: 'change', rule: anyone },
  createApplication: { effect: 'change', rule: admins },
  getApplication: {
    effect: 'look',
    rule: (requester, request) => selfOrAdmins(requester, request) && managers(requester),
  },
  listApplications: { effect: 'look', rule: managers },
  rotateApplicationSecret: { effect: 'change', rule: admins },
  deleteApplication: { effect: 'change', rule: admins },
  createUser: { effect: 'change', rule: admins },
  getUser: { effect: 'look', rule: selfOrAdmins },
  listUsers: { effect: 'look', rule: admins },
  updateUser: { effect: 'change', rule: rules.updateUser },
  deleteUser: { effect: 'change', rule: admins },
  createRole: { effect: 'change', rule: admins },
  getRole: { effect: 'look', rule: managers },
  listRoles: { effect: 'look', rule: managers },
  deleteRole: { effect: 'change', rule: admins },
  setGrant: {
    effect: 'change',
    rule: ({ permit }, { grant }) => permit.whyNotManageTree(checkTreeName(grant?.topic ?? '')),
  },
  listGrants: { effect: 'look', rule: anyone },
  removeGrant: {
    effect: 'change',
    rule: ({ permit }, { topic }) => permit.whyNotManageTree(checkTreeName(topic)),
  },
  explainGrants: { effect: 'look', rule: rules.explainGrants },
  setQuota: { effect: 'change', rule: admins },
  listQuotas: { effect: 'look', rule: anyone },
  removeQuota: { effect: 'change', rule: admins },
  listAuditEntries: { effect: 'look', rule: admins },

  // A backup begins with it, and is audited as a whole.
  exportCatalog: { effect: 'change', rule: admins },
  exportCursors: { effect: 'look', rule: admins },
  pauseCommits: { effect: 'write', rule: admins },
  exportBounds: { effect: 'look', rule: admins },
  exportRecords: { effect: 'look', rule: admins },
  beginRestore: { effect: 'change', rule: admins },
  importRecords: { effect: 'write', rule: admins },
  importCursors: { effect: 'write', rule: admins },
  finishRestore: { effect: 'change', rule: admins },

  beginImport: { effect: 'change', rule: rules.beginImport },
  importBatches: { effect: 'write', rule: rules.importInto },
  importPositions: { effect: 'write', rule: rules.importInto },
  finishImport: {
    effect: 'change',
    rule: (requester, { name }) => rules.importInto(requester, { topic: name }),
  },
};

/** A dry run only looks. */
export function effectOf(name: MethodName, request: object): Effect {
  return 'dryRun' in request && request.dryRun === true ? 'look' : OPERATIONS[name].effect;
}

export function purposeOf(name: MethodName, request: object | undefined): Purpose {
  const { rule, trustsFresh } = OPERATIONS[name] as Operation<unknown>;

  return { action: name, whyNot: (requester) => rule(requester, request), trustsFresh };
}
