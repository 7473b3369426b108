// What this node does for calls that need its replicas, whether another node forwarded them or it made them itself.
// It forwards nothing, so no call takes more than one hop.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { present } from '../base/assert.js';
import { TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import type { ReportResponseSchema, TermsResponseSchema } from '../gen/towpath/internal/v1/peer_pb.js';
import type { Metadata } from '../metadata/metadata.js';
import type { Replica } from '../partition/replica.js';
import type { CallHandlers } from '../peer/calls.js';
import type { Mesh } from '../peer/mesh.js';
import { scanBatch } from '../record/scan.js';
import type { GroupHost } from '../replication/host.js';
import type { Windows } from '../subscription/windows.js';
import type { Audit } from './audit.js';
import type { DiskGuard } from './disk-guard.js';
import type { Journal } from './journal.js';
import type { Subject } from './monitor/figures.js';
import type { Recorder } from './monitor/recorder.js';
import { recall } from './recall.js';
import type { Replicas } from './replicas.js';
import { sequenceFromWire } from './sequence-codec.js';

export interface HandlerParts {
  readonly nodeId: NodeId;
  readonly directoryId: string;
  readonly mesh: Mesh;
  readonly host: GroupHost;
  readonly metadata: Metadata;
  readonly replicas: Replicas;
  readonly windows: Windows;
  readonly journal: Journal;
  readonly audit: Audit;
  readonly recorder: Recorder;
  readonly diskGuard: DiskGuard;
}

export function peerHandlers(parts: HandlerParts): CallHandlers {
  const { nodeId, replicas, windows } = parts;
  const replicaOf = (group: bigint): Replica => replicas.running(Number(group));

  return {
    async append({ group, batch, sequence, leaderOnly }) {
      const identity = sequenceFromWire(present(sequence, 'a forwarded batch has a sequence'));

      return { appended: await replicaOf(group).appender.append(scanBatch(batch), identity, leaderOnly) };
    },

    async forward({ group, batch, first, last }) {
      const marks = {
        first: present(first, 'a forward has its marks'),
        last: present(last, 'a forward has its marks'),
      };

      return { reached: await replicaOf(group).appender.forward(scanBatch(batch), marks) };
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

    async standing(request) {
      const { group } = replicaOf(request.group);
      const isIncomplete = group.standing === 'incomplete';

      if (request.acceptsLoss) {
        group.acceptLoss();
      }

      return { isIncomplete, leader: group.leader };
    },

    ...nodeHandlers(parts),
  };
}

/** The calls that concern no partition. */
function nodeHandlers(
  parts: HandlerParts,
): Pick<
  CallHandlers,
  'change' | 'awaitMetadata' | 'keepAudit' | 'recallAudit' | 'recallMetrics' | 'report' | 'recall' | 'terms'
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

    async keepAudit({ entry }) {
      await audit.keep(present(entry, 'there is an entry to keep'));

      return {};
    },

    recallAudit: async ({ query }, signal) => ({
      entries: await audit.recall(present(query, 'a recall has its query'), signal),
    }),

    recallMetrics: async ({ subject, startTimeMs, ...steps }) => ({
      steps: await recorder.recall(subject as Subject, { ...steps, startTimeMs: Number(startTimeMs) }),
    }),

    report: async () => report(parts),
    recall: (request, signal) => recall(parts, request, signal),
    terms: async () => termsOf(parts),
  };
}

function termsOf({ host, directoryId }: HandlerParts): MessageInitShape<typeof TermsResponseSchema> {
  // A group's own term may be a moment ahead of the table's.
  const terms = [...host.votes.groups.map((id) => ({ id, term: host.votes.get(id).term })), ...host.all];

  return { groups: terms.map(({ id, term }) => ({ group: BigInt(id), term: BigInt(term) })), directoryId };
}

function report({
  nodeId,
  mesh,
  host,
  replicas,
  diskGuard,
}: HandlerParts): MessageInitShape<typeof ReportResponseSchema> {
  const led = host.all.filter((group) => group.decidingTerm !== undefined);
  const suspects = host.all.filter((group) => group.standing !== 'sound');

  return {
    led: led.map(({ id, behindMembers }) => ({ group: BigInt(id), behind: behindMembers })),
    failures: Object.fromEntries(replicas.failures()),
    suspects: Object.fromEntries(
      suspects.map((group) => [
        group.id,
        group.leader === undefined ? group.notLeading().message : `${group.name} is being refilled.`,
      ]),
    ),
    isLowOnDisk: mesh.isLowOnDisk(nodeId),
    diskFreeBytes: BigInt(diskGuard.space.freeBytes),
    diskTotalBytes: BigInt(diskGuard.space.totalBytes),
    logBytes: BigInt(replicas.all().reduce((total, { logBytes }) => total + logBytes, 0)),
  };
}
