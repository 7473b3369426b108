// Which work answers each unary call.

import { totalLength } from '../../base/bytes.js';
import { SiftAction } from '../../gen/towpath/internal/v1/window_pb.js';
import { bytesOfBatches } from '../../record/select.js';
import { applicationHandlers } from '../admin/application-admin.js';
import { compactionHandlers } from '../admin/compact-topic.js';
import { DeadLetterAdmin } from '../admin/dead-letter-admin.js';
import { grantHandlers } from '../admin/grant-admin.js';
import { GroupAdmin } from '../admin/group-admin.js';
import { ImportAdmin } from '../admin/import-admin.js';
import { quotaHandlers } from '../admin/quota-admin.js';
import { retryHandlers } from '../admin/retry-subscription.js';
import { scheduleHandlers } from '../admin/schedule-admin.js';
import { sessionHandlers } from '../admin/sign-in.js';
import { SubscriptionAdmin } from '../admin/subscription-admin.js';
import { SeekPlanner } from '../admin/subscription-plan.js';
import { SubscriptionReporter } from '../admin/subscription-report.js';
import { TopicAdmin } from '../admin/topic-admin.js';
import { roleHandlers, userHandlers } from '../admin/user-admin.js';
import { backupHandlers } from '../backup/backup-handlers.js';
import { LossAdmin } from '../cluster/accept-loss.js';
import { clusterHandlers } from '../cluster/cluster-admin.js';
import { reportCluster } from '../cluster/cluster-report.js';
import { locate } from '../endpoints.js';
import { getMetricHistory } from '../monitor/metric-history.js';
import { pullHandlers } from '../pull/pull-calls.js';
import { TraceReporter } from '../trace/trace-report.js';
import { Publisher } from '../write/publisher.js';
import { CallRates } from './call-rates.js';
import { fetch } from './fetch.js';
import type { Handlers, UnaryName } from './handler.js';
import { listMessages } from './message-list.js';
import { publish } from './publish.js';
import type { Services } from './services.js';

/** The calls that carry records, and so count against their caller's rates. */
function recordHandlers(services: Services): Handlers<'publish' | 'fetch' | 'listMessages'> {
  const { clock, random, logger, metadata, writes, reads, readBudget, tracer, meters } = services;
  const publisher = new Publisher({ clock, random, logger }, metadata, writes, tracer);
  const rates = new CallRates(clock);

  return {
    publish: (request, context) =>
      rates.publish(context, totalLength(request.records), () => publish(publisher, request, context)),

    async fetch(request, context) {
      await rates.untilMayRead(context);

      const response = await fetch(clock, metadata, reads, readBudget, request, context);

      meters.noteSent(response.batches);
      context.caller.account.readRate.charge(bytesOfBatches(response.batches));

      return response;
    },

    async listMessages(request, context) {
      await rates.untilMayRead(context);

      return listMessages(metadata, reads, readBudget, request, context);
    },
  };
}

export function unaryHandlers(services: Services): Handlers<UnaryName> {
  const { clock, random, passwords, nodeId, founders, metadata, changes, routes, calls } = services;
  const { everyNode, reaches, reads, authenticator, audit } = services;
  const { members, atWindow, pushTargets } = services.subscriptions;

  const topics = new TopicAdmin(clock, metadata, changes, reads, routes, calls);
  const planner = new SeekPlanner(clock, metadata, reads);
  const subscriptions = new SubscriptionAdmin(
    clock,
    random,
    metadata,
    changes,
    planner,
    atWindow,
    pushTargets,
  );
  const reporter = new SubscriptionReporter(clock, metadata, atWindow);
  const deadLetters = new DeadLetterAdmin(clock, metadata, atWindow);
  const traces = new TraceReporter(clock, metadata, reads, everyNode);
  const losses = new LossAdmin(clock, metadata, changes, reads, routes, calls, reaches);

  return {
    ...recordHandlers(services),
    ...pullHandlers(services),
    locate: (request, context) => locate(nodeId, metadata, routes, request, context),

    ...topics.handlers,

    createSubscription: (request, context) => members.expecting(subscriptions.create(request, context)),
    updateSubscription: (request, context) => subscriptions.update(request, context),
    renewSubscription: (request, context) => subscriptions.renew(request, context),
    seekSubscription: (request, context) => subscriptions.seek(request, context),
    rotateSubscriptionSecret: (request, context) => subscriptions.rotateSecret(request, context),
    testSubscription: (request, context) => subscriptions.test(request, context),
    deleteSubscription: (request, context) => subscriptions.delete(request, context),
    getSubscription: (request, context) => reporter.get(request, context),
    listSubscriptions: (request, context) => reporter.list(request, context),

    listDeadLetters: (request, context) => deadLetters.list(request, context),
    redriveDeadLetters: async (request, { signal }) => ({
      count: await deadLetters.clear(request, SiftAction.REDRIVE, signal),
    }),
    purgeDeadLetters: async (request, { signal }) => ({
      count: await deadLetters.clear(request, SiftAction.PURGE, signal),
    }),

    traceMessage: (request, context) => traces.traceMessage(request, context),
    listAttempts: (request, context) => traces.listAttempts(request, context),
    acceptLoss: (request, { signal }) => losses.acceptLoss(request, signal),
    getCluster: (_, { signal }) => reportCluster(clock, nodeId, founders, metadata, calls, signal),
    getMetricHistory: (request, { signal }) => getMetricHistory(clock, metadata, everyNode, request, signal),

    ...new GroupAdmin(clock, metadata, services.groups, planner, reads, routes, calls).handlers,
    ...services.transactions.handlers,
    ...compactionHandlers(clock, metadata, calls),
    ...retryHandlers(clock, metadata, atWindow, everyNode),
    ...scheduleHandlers(clock, metadata, services.partitionCalls),
    ...clusterHandlers(metadata, changes, reaches),
    ...backupHandlers(services),
    ...new ImportAdmin(clock, metadata, changes, topics, services.groups, planner, routes, calls).handlers,
    ...sessionHandlers(clock, metadata, changes, authenticator),
    ...applicationHandlers({ clock, random, passwords }, metadata, changes),
    ...userHandlers({ passwords, random }, metadata, changes),
    ...roleHandlers(metadata, changes),
    ...grantHandlers(metadata, changes),
    ...quotaHandlers(metadata, changes, everyNode),
    listAuditEntries: (request, { signal }) => audit.list(request, signal),
  };
}
