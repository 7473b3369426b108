// Which work answers each unary call.

import { Limiter } from '../../base/scheduling.js';
import type { Logger } from '../../env/logger.js';
import { SiftAction } from '../../gen/towpath/internal/v1/window_pb.js';
import type { Members } from '../../subscription/member/members.js';
import { acceptLoss } from '../cluster/accept-loss.js';
import { type ApplicationAdminParts, applicationHandlers } from '../admin/application-admin.js';
import type { Audit } from '../audit/audit.js';
import { exportHandlers } from '../backup/backup-export.js';
import { importHandlers, type ImportParts } from '../backup/backup-import.js';
import { type ClusterAdminParts, clusterHandlers } from '../cluster/cluster-admin.js';
import { type ClusterReportParts, reportCluster } from '../cluster/cluster-report.js';
import { clearDeadLetters, listDeadLetters } from '../admin/dead-letter-admin.js';
import { fetch } from './fetch.js';
import { grantHandlers } from '../admin/grant-admin.js';
import type { Handlers, UnaryName } from './handler.js';
import type { Tracer } from '../trace/tracer.js';
import { locate } from '../endpoints.js';
import { listMessages } from './message-list.js';
import { getMetricHistory } from '../monitor/metric-history.js';
import { Publisher } from '../write/publisher.js';
import { publish } from './publish.js';
import type { ReadParts } from './read-session.js';
import { sessionHandlers, type SignInParts } from '../admin/sign-in.js';
import { SubscriptionAdmin, type SubscriptionAdminParts } from '../admin/subscription-admin.js';
import { getSubscription, listSubscriptions } from '../admin/subscription-report.js';
import { TopicAdmin, type TopicAdminParts } from '../admin/topic-admin.js';
import { listAttempts, traceMessage } from '../trace/trace-report.js';
import { roleHandlers, type UserAdminParts, userHandlers } from '../admin/user-admin.js';
import type { WritePath } from '../write/write-path.js';

/** How many partitions a node scans at once, for all traces by key. */
const KEY_SCANS_AT_ONCE = 8;

export type HandlerParts = ReadParts &
  TopicAdminParts &
  SubscriptionAdminParts &
  ApplicationAdminParts &
  UserAdminParts &
  SignInParts &
  ClusterAdminParts &
  ImportParts &
  ClusterReportParts & {
    readonly logger: Logger;
    readonly writes: WritePath;
    readonly tracer: Tracer;
    readonly members: Members;
    readonly audit: Audit;
  };

export function unaryHandlers(parts: HandlerParts): Handlers<UnaryName> {
  const { metadata, members, audit } = parts;
  const publisher = new Publisher(parts, metadata, parts.writes, parts.tracer);
  const topics = new TopicAdmin(parts);
  const subscriptions = new SubscriptionAdmin(parts);
  const keyScans = new Limiter(KEY_SCANS_AT_ONCE);

  return {
    publish: (request, context) => publish(publisher, request, context),

    async fetch(request, context) {
      const response = await fetch(parts, request, context);

      parts.meters.noteSent(response.batches);

      return response;
    },

    locate: (request, { signal }) => locate(parts, request, signal),

    createTopic: (request, context) => topics.create(request, context),
    updateTopic: (request, context) => topics.update(request, context),
    deleteTopic: (request, context) => topics.delete(request, context),
    getTopic: (request, context) => topics.get(request, context),
    listTopics: (request, context) => topics.list(request, context),
    listBranches: (request, context) => topics.listBranches(request, context),
    listMessages: (request, context) => listMessages(parts, request, context),

    createSubscription: (request, context) => members.expecting(subscriptions.create(request, context)),
    updateSubscription: (request, context) => subscriptions.update(request, context),
    renewSubscription: (request, context) => subscriptions.renew(request, context),
    seekSubscription: (request, context) => subscriptions.seek(request, context),
    rotateSubscriptionSecret: (request, context) => subscriptions.rotateSecret(request, context),
    testSubscription: (request, context) => subscriptions.test(request, context),
    deleteSubscription: (request, context) => subscriptions.delete(request, context),
    getSubscription: (request, context) => getSubscription(parts, request, context),
    listSubscriptions: (request, context) => listSubscriptions(parts, request, context),

    listDeadLetters: (request, context) => listDeadLetters(parts, request, context),
    redriveDeadLetters: async (request, { signal }) => ({
      count: await clearDeadLetters(parts, request, SiftAction.REDRIVE, signal),
    }),
    purgeDeadLetters: async (request, { signal }) => ({
      count: await clearDeadLetters(parts, request, SiftAction.PURGE, signal),
    }),

    traceMessage: (request, context) => traceMessage(parts, keyScans, request, context),
    listAttempts: (request, context) => listAttempts(parts, request, context),
    acceptLoss: (request, { signal }) => acceptLoss(parts, request, signal),
    getCluster: (_, { signal }) => reportCluster(parts, signal),
    getMetricHistory: (request, { signal }) => getMetricHistory(parts, request, signal),

    ...clusterHandlers(parts),
    ...exportHandlers(parts),
    ...importHandlers(parts),
    ...sessionHandlers(parts),
    ...applicationHandlers(parts),
    ...userHandlers(parts),
    ...roleHandlers(parts),
    ...grantHandlers(parts),
    listAuditEntries: (request, { signal }) => audit.list(request, signal),
  };
}
