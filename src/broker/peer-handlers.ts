// What this node does for calls that need its replicas, whether another node forwarded them or it made them itself.
// It forwards nothing, so no call takes more than one hop.

import { present } from '../base/assert.js';
import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { endToWire } from '../base/log-end.js';
import { restoreHasFinished } from '../metadata/backup/decide-restore.js';
import { pageOfProgress } from '../partition/cursor-page.js';
import { boundsSince, markOf } from '../partition/log-mark.js';
import type { Replica } from '../partition/replica.js';
import type { CallHandlers } from '../peer/calls.js';
import type { Pushers } from '../push/pushers.js';
import type { Receipt } from '../partition/receipt.js';
import { scanPlaced } from '../record/placed-batch.js';
import type { Group } from '../replication/group.js';
import type { Windows } from '../subscription/window/windows.js';
import type { Audit } from './audit/audit.js';
import { findEvents } from './trace/event-search.js';
import type { Tracer } from './trace/tracer.js';
import type { Subject } from './monitor/figures.js';
import type { Recorder } from './monitor/recorder.js';
import { reportOf, type SelfReportParts, termsOf } from './cluster/self-report.js';
import { receiptToWire, sequenceFromWire } from './write/wire.js';

export interface PeerHandlerParts extends SelfReportParts {
  readonly windows: Windows;
  readonly pushers: Pushers;
  readonly tracer: Tracer;
  readonly audit: Audit;
  readonly recorder: Recorder;
}

export function peerHandlers(parts: PeerHandlerParts): CallHandlers {
  const { nodeId, replicas, windows } = parts;
  const replicaOf = (group: bigint): Replica => replicas.running(Number(group));

  return {
    async append({ group, batch, sequence, leaderOnly, partitionCount }) {
      const identity = sequenceFromWire(present(sequence, 'a forwarded batch has a sequence'));
      const appended = new Deferred<Receipt>();

      replicaOf(group).appender.append(scanPlaced(batch, partitionCount), identity, leaderOnly, appended);

      return { appended: receiptToWire(await appended.promise) };
    },

    async forward({ group, batch, first, last, partitionCount }) {
      const marks = {
        first: present(first, 'a forward has its marks'),
        last: present(last, 'a forward has its marks'),
      };

      return {
        reached: await replicaOf(group).appender.forward(scanPlaced(batch, partitionCount), marks),
      };
    },

    async findMark({ group, like }) {
      return { reached: await replicaOf(group).appender.findMark(present(like, 'a search has a mark')) };
    },

    async settle({ group, revision }, signal) {
      await replicaOf(group).appender.settle(revision, signal);

      return {};
    },

    hold: (request, signal) => windows.hold(request, signal),
    take: (request, signal) => windows.take(request, signal),
    reportOutcome: (request, signal) => windows.reportOutcome(request, signal),
    inspect: (request, signal) => windows.inspect(request, signal),
    awaitCursor: (request, signal) => windows.awaitCursor(request, signal),
    sift: (request, signal) => windows.sift(request, signal),

    async seek({ group, position }, signal) {
      const replica = replicaOf(group);
      const { offset, endOffset, isStale } = await replica.reader.seek(position, signal);

      return {
        offset: BigInt(offset),
        endOffset: BigInt(endOffset),
        stale: isStale,
        leader: replica.group.leader,
        replicaRun: replica.run,
      };
    },

    async pull(request, signal) {
      const replica = replicaOf(request.group);
      const pull = {
        ...request,
        offset: Number(request.offset),
        endOffset: Number(request.endOffset ?? Infinity),
      };

      if (replica.run !== request.replicaRun) {
        throw new TowpathError('UNAVAILABLE', `The partition's replica on node ${nodeId} has been reopened.`);
      }

      return { fetched: await replica.reader.pull(pull, signal) };
    },

    ...backupHandlers(parts),
    ...revivalHandlers(parts),
    ...nodeHandlers(parts),
  };
}

function backupHandlers({
  metadata,
  replicas,
}: PeerHandlerParts): Pick<CallHandlers, 'listProgress' | 'survey' | 'load'> {
  return {
    async listProgress({ group, afterSubscriptionId, earlierMark }, signal) {
      const replica = replicas.running(Number(group));

      await boundsSince(replica, earlierMark, signal);

      // The mark is taken after the page, so that no cursor is past it.
      const page = pageOfProgress(replica.progress, afterSubscriptionId);

      return { ...page, mark: await markOf(replica, signal) };
    },

    async survey({ group, earlierMark, wantsMark }, signal) {
      const replica = replicas.running(Number(group));
      const { startOffset, endOffset } = await boundsSince(replica, earlierMark, signal);

      return {
        startOffset: BigInt(startOffset),
        endOffset: BigInt(endOffset),
        mark: wantsMark ? await markOf(replica, signal) : undefined,
        cursorCount: replica.progress.size,
        replicaRun: replica.run,
      };
    },

    async load(request) {
      const { appender } = replicas.running(Number(request.group));

      if (!metadata.state.isRestoring) {
        throw restoreHasFinished();
      }

      return { endOffset: BigInt(await appender.load(request)) };
    },
  };
}

/** The steps of accepting a loss, in which newcomers take part too. */
function revivalHandlers({
  host,
  replicas,
}: PeerHandlerParts): Pick<CallHandlers, 'standing' | 'fence' | 'force' | 'awaitReplicas'> {
  const groupOf = (id: bigint): Group => replicas.running(Number(id), replicas.opened(Number(id))).group;
  const overtaken = ({ name }: Group): TowpathError =>
    new TowpathError('BUSY', `${name} has changed meanwhile. Try again.`);

  return {
    async awaitReplicas(_, signal) {
      await replicas.settle(signal);

      return {};
    },

    async standing(request) {
      const { standing, leader, term } = groupOf(request.group);

      return { isIncomplete: standing === 'incomplete', leader, term: BigInt(term) };
    },

    async fence(request) {
      const group = groupOf(request.group);

      if (!(await host.fence(group, Number(request.term)))) {
        throw overtaken(group);
      }

      return { last: endToWire(group.end) };
    },

    async force({ group: id, term, voters, epoch }) {
      const group = groupOf(id);

      if (!group.step((raft) => raft.force(Number(term), { voters, learners: [], epoch }))) {
        throw overtaken(group);
      }

      return {};
    },
  };
}

/** The calls that concern no partition. */
function nodeHandlers(
  parts: PeerHandlerParts,
): Pick<
  CallHandlers,
  | 'change'
  | 'awaitMetadata'
  | 'delayPushes'
  | 'keepAudit'
  | 'findAuditEntries'
  | 'findFigures'
  | 'report'
  | 'findEvents'
  | 'terms'
> {
  const { metadata, audit, recorder } = parts;

  return {
    async change(request, signal) {
      const outcome = await metadata.change(request, signal);

      return { ...outcome, index: BigInt(outcome.index) };
    },

    async awaitMetadata({ index }, signal) {
      await metadata.group.until(() => metadata.group.appliedIndex >= index, signal);

      return {};
    },

    async delayPushes({ subscriptionId, waitMs }) {
      parts.pushers.wait(subscriptionId, waitMs);

      return {};
    },

    async keepAudit({ entry }) {
      await audit.keep(present(entry, 'there is an entry to keep'));

      return {};
    },

    findAuditEntries: async ({ query }, signal) => ({
      entries: await audit.find(present(query, 'a search has its query'), signal),
    }),

    findFigures: async ({ subject, startTimeMs, ...steps }) => ({
      steps: await recorder.find(subject as Subject, { ...steps, startTimeMs: Number(startTimeMs) }),
    }),

    report: async () => reportOf(parts),
    findEvents: (request, signal) => findEvents(parts, request, signal),
    terms: async () => termsOf(parts),
  };
}
