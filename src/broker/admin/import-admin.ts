// The calls that fill a topic from another cluster.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import type { NodeId } from '../../base/ids.js';
import { notImporting } from '../../base/import-errors.js';
import { retry } from '../../base/retry.js';
import { checkTopicName } from '../../base/topic-name.js';
import type { Clock } from '../../env/clock.js';
import { type AppendImportedResponse, ImportBeginningSchema } from '../../gen/towpath/internal/v1/peer_pb.js';
import { ImportState } from '../../gen/towpath/v1/admin_pb.js';
import type * as wire from '../../gen/towpath/v1/import_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { TopicInfo } from '../../metadata/state.js';
import { cannotImport, importOf } from '../../metadata/topics/decide-import.js';
import type { PeerCalls } from '../../peer/calls.js';
import { MAX_IMPORT_BATCHES } from '../../protocol/request-bounds.js';
import { bytesOfBatches } from '../../record/select.js';
import { checkGroupName, type ConsumerGroups, MAX_METADATA_LENGTH } from '../consumer-groups.js';
import type { MetadataChanges } from '../metadata-changes.js';
import type { Routes } from '../routes.js';
import { CallRates } from '../rpc/call-rates.js';
import type { Context, Handlers } from '../rpc/handler.js';
import { type Target, targetOf, targetsOf } from '../target.js';
import { mapTargets } from './fan-out.js';
import { authorOf } from './group-admin.js';
import type { SeekPlanner } from './subscription-plan.js';
import type { TopicAdmin } from './topic-admin.js';

export class ImportAdmin {
  private readonly rates: CallRates;

  constructor(
    private readonly clock: Clock,
    private readonly metadata: Metadata,
    private readonly changes: MetadataChanges,
    private readonly topics: TopicAdmin,
    private readonly groups: ConsumerGroups,
    private readonly planner: SeekPlanner,
    private readonly routes: Routes,
    private readonly calls: PeerCalls,
  ) {
    this.rates = new CallRates(clock);
  }

  get handlers(): Handlers<'beginImport' | 'importBatches' | 'importPositions' | 'finishImport'> {
    return {
      beginImport: async (request, context) => ({
        topic: this.topics.describe(await this.begin(request, context)),
      }),
      importBatches: (request, context) =>
        request.batches.length === 0
          ? this.importBatches(request, context)
          : this.rates.publish(context, bytesOfBatches(request.batches), () =>
              this.importBatches(request, context),
            ),
      importPositions: (request, context) => this.importPositions(request, context),
      finishImport: async (request, context) => ({
        topic: this.topics.describe(await this.finish(request, context)),
      }),
    };
  }

  private async begin(request: wire.BeginImportRequest, { caller, signal }: Context): Promise<TopicInfo> {
    const { metadata } = this;
    const name = checkTopicName(request.name);
    const isUsed = async (topic: TopicInfo): Promise<boolean> =>
      (await mapTargets(targetsOf(topic), (target) => this.append(target, {}, signal))).some(
        (each) => each.isUsed,
      );
    const decide = async (finding: { checkedRevision?: number; isUsed?: boolean }): Promise<TopicInfo> => {
      const value = create(ImportBeginningSchema, { name, request, ...finding });
      const origin = { author: caller.authorFor(name) };
      const { subjectId } = await this.changes.makeEverywhere({ case: 'beginImport', value }, signal, origin);

      return this.topics.settle({ id: subjectId, name }, 'topic', signal);
    };
    const hasOwnRecords = (): TowpathError => cannotImport(name, 'it has had messages of its own here');

    await metadata.requireLevel(FeatureLevel.two, 'An import', signal);
    await metadata.becomeCurrent(signal);

    const existing = metadata.state.topicsByName.get(name);

    // A topic that is plainly in use is not closed even for a moment. The records may also be another importer's.
    if (existing !== undefined && importOf(existing) === undefined && (await isUsed(existing))) {
      await metadata.becomeCurrent(signal);

      if (importOf(metadata.state.latestOf(existing)) === undefined) {
        throw hasOwnRecords();
      }
    }

    let topic = await decide({});

    while (importOf(topic)?.state === ImportState.CHECKING) {
      topic = await decide({ checkedRevision: topic.revision, isUsed: await isUsed(topic) });
    }

    if (importOf(topic) === undefined) {
      throw hasOwnRecords();
    }

    return topic;
  }

  private async finish(request: wire.FinishImportRequest, { caller, signal }: Context): Promise<TopicInfo> {
    const name = checkTopicName(request.name);

    await this.metadata.requireLevel(FeatureLevel.two, 'An import', signal);

    const { subjectId } = await this.changes.make({ case: 'finishImport', value: request }, signal, {
      author: caller.authorFor(name),
    });

    return this.topics.settle({ id: subjectId, name }, 'topic', signal);
  }

  private async importBatches(
    request: wire.ImportBatchesRequest,
    { signal }: Context,
  ): Promise<wire.ImportBatchesResponse> {
    const topic = await this.importedTopic(request, signal);
    const count = request.batches.reduce((total, { offsetDeltas }) => total + 1 + offsetDeltas.length, 0);

    if (count > MAX_IMPORT_BATCHES) {
      throw new TowpathError(
        'BATCH_TOO_LARGE',
        `A call can have at most ${MAX_IMPORT_BATCHES} batches and offset deltas. Send fewer.`,
      );
    }

    const { reached, leader } = await this.append(targetOf(topic, request.partition), request, signal);

    return { ...present(reached, 'an import has a result'), leader };
  }

  private async importPositions(
    { group: name, positions, ...request }: wire.ImportPositionsRequest,
    { caller, signal }: Context,
  ): Promise<{ keptCount: number }> {
    const topic = await this.importedTopic(request, signal);

    checkGroupName(name);

    if (topic.importingSinceMs === undefined) {
      throw notImporting(topic.name);
    }

    if (
      new Set(positions.map(({ partition }) => partition)).size < positions.length ||
      positions.some(({ metadata }) => metadata.length > MAX_METADATA_LENGTH)
    ) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `Give one position for a partition, with at most ${MAX_METADATA_LENGTH} characters of metadata.`,
      );
    }

    const offsets = await mapTargets(
      positions.map((position) => ({ ...position, ...targetOf(topic, position.partition) })),
      async ({ offset, metadata, ...target }) => ({
        partition: BigInt(target.group),

        // A gap may expire here before it does at the source, and a consumer that is out of range skips to the end.
        offset: await this.planner.nearest(target, offset, signal),

        // The source's epochs mean nothing here.
        leaderEpoch: -1,
        metadata,
        isImported: true,
      }),
    );
    const coordinator = await this.groups.open(name, signal);
    const commit = { group: BigInt(coordinator.group), author: authorOf(caller), name, offsets };
    const { keptCount } = await retry(this.clock, signal, () =>
      this.routes.onLeader(coordinator, (node) => this.calls.call(node, 'commitImported', commit, signal)),
    );

    return { keptCount };
  }

  /** Its import may have finished. Only a partition's own log can say so in time to stop a write. */
  private async importedTopic(
    { topic: name, topicId }: { topic: string; topicId: number },
    signal: AbortSignal,
  ): Promise<TopicInfo> {
    const { topic } = await this.metadata.topic(name, signal);
    const step = importOf(topic)?.state ?? ImportState.CHECKING;

    if (topic.id !== topicId || step === ImportState.CHECKING) {
      throw notImporting(topic.name);
    }

    return topic;
  }

  private append(
    target: Target,
    range: MessageInitShape<typeof wire.ImportBatchesRequestSchema>,
    signal: AbortSignal,
  ): Promise<AppendImportedResponse & { leader: NodeId }> {
    const request = { group: BigInt(target.group), range };

    return retry(this.clock, signal, () => {
      this.metadata.state.latestOf(target.topic);

      return this.routes.onLeader(target, async (leader) => ({
        ...(await this.calls.call(leader, 'appendImported', request, signal)),
        leader,
      }));
    });
  }
}
