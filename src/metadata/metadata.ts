// This node's replica of the metadata group: reading it, and on the leader, changing it one request at a time.

import { create, toBinary } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../base/error.js';
import { METADATA_GROUP, type NodeId, randomId } from '../base/ids.js';
import { Limiter } from '../base/scheduling.js';
import { checkSubscriptionName } from '../base/subscription-name.js';
import { checkTopicName } from '../base/topic-name.js';
import { MIB } from '../base/units.js';
import { abortable, throwIfAborted } from '../base/wait.js';
import type { Env } from '../env/env.js';
import {
  MetadataCommandSchema,
  type MetadataSnapshot,
  MetadataSnapshotSchema,
} from '../gen/towpath/internal/v1/metadata_pb.js';
import { AuthorSchema, type ChangeRequest } from '../gen/towpath/internal/v1/peer_pb.js';
import type { Group } from '../replication/group.js';
import type { GroupHost } from '../replication/host.js';
import { decodeCatalog } from './backup/catalog.js';
import { decide } from './decide.js';
import type { Decision } from './decision.js';
import { commonLevel, type LevelView, nextLevel, requireFeatureLevel } from './feature-level.js';
import { foundingRoster, membersIn } from './cluster/roster.js';
import { MetadataState, type TopicInfo, topicNotFound } from './state.js';
import { type SubscriptionInfo, subscriptionKey } from './subscriptions/subscription-info.js';

/** Small, because start-up replays the open segment. */
const SEGMENT_BYTES = MIB;

/** More than any group goes through between two changes of the metadata. */
export const TERMS_PER_ENTRY = 2 ** 20;

/** Half of the second within which a revoked grant must stop. */
const FRESH_MS = 500;

export interface MetadataOptions {
  readonly nodeId: NodeId;

  /** The founding nodes in order of id, with their peer addresses where this node was given them. */
  readonly founders: ReadonlyMap<NodeId, string>;
  readonly isUp: (node: NodeId) => boolean;
  readonly levelOf: LevelView['levelOf'];
}

export interface ChangeOutcome {
  /** The outcome can be seen once this entry is applied. */
  readonly index: number;
  readonly subjectId: number;
  readonly changed: boolean;
}

export class Metadata implements LevelView {
  readonly levelOf: LevelView['levelOf'];

  /** Each decision is made on the state that the one before it left. */
  private readonly turns = new Limiter(1);
  private lastProposal = { term: 0, index: 0 };

  /** The state holds every change that was made before this, on the monotonic clock. */
  private confirmedMs = -Infinity;
  private isRenewing = false;

  private constructor(
    private readonly env: Pick<Env, 'clock' | 'random'>,
    private readonly options: MetadataOptions,
    readonly state: MetadataState,
    readonly group: Group,
  ) {
    this.levelOf = options.levelOf;
  }

  /** Resolves once what this node already knew has been replayed. */
  static async open(
    env: Pick<Env, 'clock' | 'random'>,
    host: GroupHost,
    options: MetadataOptions,
  ): Promise<Metadata> {
    const state = new MetadataState();
    const founders = [...options.founders.keys()];
    const group = await host.open({
      id: METADATA_GROUP,
      name: "The cluster's metadata",
      path: 'metadata',
      founders,
      wanted() {
        const { nodes, voters, epoch } = state.roster;

        return nodes.length === 0
          ? { voters: founders, learners: [], epoch }
          : { voters, learners: membersIn(nodes).filter((node) => !voters.includes(node)), epoch };
      },
      machine: state,
      checksAll: true,
      hintsBeforeApplying: true,
    });

    group.log.segmentBytes = SEGMENT_BYTES;
    await group.until(() => group.hasReplayed);

    return new Metadata(env, options, state, group);
  }

  /** Waits until the state is current, or there is no quorum to ask. Resolves with whether it may be stale. */
  async refresh(signal: AbortSignal | undefined): Promise<{ isStale: boolean }> {
    const askedMs = this.env.clock.monotonicMs();
    const isStale = (await this.group.catchUp(signal)) === 'stale';

    this.confirmedMs = isStale ? this.confirmedMs : Math.max(this.confirmedMs, askedMs);

    return { isStale };
  }

  /**
   * Whether the state was current a moment ago, and no change is known to be on its way. Writes go by that, rather than
   * ask a quorum for each message. Asking keeps it so, by a refresh in the background.
   */
  isFresh(): boolean {
    const { group } = this;
    const ageMs = this.env.clock.monotonicMs() - this.confirmedMs;

    if (ageMs >= FRESH_MS / 2 && ageMs < FRESH_MS && !this.isRenewing) {
      this.isRenewing = true;
      void this.refresh(undefined)
        .catch(() => {})
        .finally(() => (this.isRenewing = false));
    }

    return ageMs < FRESH_MS && group.appliedIndex === group.end.lastIndex;
  }

  /** Like `refresh`, but waits for a quorum for as long as it takes. */
  async becomeCurrent(signal: AbortSignal): Promise<void> {
    while ((await this.refresh(signal)).isStale) {
      await this.group.until(() => !this.group.isStale, signal);
    }
  }

  /** As `requireFeatureLevel`, after a refresh if that would refuse. Without a quorum, it does not deny the level. */
  async requireLevel(level: number, subject: string, signal: AbortSignal | undefined): Promise<void> {
    if (this.state.featureLevel < level) {
      const { isStale } = await this.refresh(signal);

      if (isStale && this.state.featureLevel < level) {
        throw this.cannotAsk(`feature level ${level}`);
      }

      requireFeatureLevel(this, level, subject);
    }
  }

  /** Looks a topic up after a refresh. Without a quorum, it denies neither the topic nor the wanted partitions. */
  async topic(
    spelling: string,
    signal: AbortSignal,
    wanted: readonly number[] = [],
  ): Promise<{ topic: TopicInfo; isStale: boolean }> {
    const name = checkTopicName(spelling);
    const { isStale } = await this.refresh(signal);
    const topic = this.state.topicsByName.get(name);

    if (topic === undefined && isStale) {
      throw this.cannotAsk(`topic ${quote(name)}`);
    }

    if (topic === undefined) {
      throw topicNotFound(name);
    }

    const unknown = wanted.find((partition) => partition >= topic.placements.length);

    if (unknown !== undefined && isStale) {
      throw this.cannotAsk(`partition ${unknown} of topic ${quote(name)}`);
    }

    return { topic, isStale };
  }

  /** Looks a subscription up after a refresh. Without a quorum, it does not deny that there is one. */
  async subscription(
    wanted: { readonly topic: string; readonly name: string },
    signal: AbortSignal,
  ): Promise<{ subscription: SubscriptionInfo; isStale: boolean }> {
    const name = checkSubscriptionName(wanted.name);
    const { topic, isStale } = await this.topic(wanted.topic, signal);

    if (isStale && !this.state.subscriptionsByKey.has(subscriptionKey({ topic: topic.name, name }))) {
      throw this.cannotAsk(`subscription ${quote(name)}`);
    }

    return { subscription: this.state.existingSubscription(wanted), isStale };
  }

  /** On the leader: decides the request and waits until the outcome is applied. */
  change(request: ChangeRequest, signal: AbortSignal): Promise<ChangeOutcome> {
    return this.turns.run(async () => {
      const { state, group, levelOf } = this;
      const { founders, isUp } = this.options;
      const { change } = request;

      // This takes many turns of the event loop, so it comes before all that the decision rests on.
      const catalog =
        change.case === 'beginRestore' && !state.isRestoring
          ? await decodeCatalog(this.env.clock, change.value.catalog)
          : undefined;

      await this.becomeReady(signal);

      if (state.clusterId === '') {
        const founding = {
          clusterId: randomId(this.env.random),
          roster: foundingRoster(founders),
          featureLevel: commonLevel([...founders.keys()], levelOf),
        };

        await this.found(create(MetadataSnapshotSchema, founding), signal);
      }

      await this.raiseLevel(signal);

      const servedId = state.servedRequests.get(request.requestId);

      if (servedId !== undefined) {
        return { index: group.appliedIndex, subjectId: servedId, changed: true };
      }

      const author = request.author ?? create(AuthorSchema);
      const context = { state, author, wallMs: this.env.clock.wallMs(), isUp, levelOf };
      const { subjectId, ...command } = decide(context, request, catalog);
      const changed = (command.change ?? command.access) !== undefined;

      if (changed) {
        await this.commit(request.requestId, command, signal);
      }

      return { index: group.appliedIndex, subjectId, changed };
    });
  }

  /** On the leader: begins a cluster with this state, in place of any that there is. */
  found(state: MetadataSnapshot, signal: AbortSignal): Promise<void> {
    return this.commit('', { change: { case: 'found', value: state } }, signal);
  }

  /** A term that no lost entry of any group can have had, so that readers can tell old offsets from new. */
  termAfterLoss(knownTerms: readonly number[]): number {
    return Math.max(this.group.appliedIndex * TERMS_PER_ENTRY, ...knownTerms) + 1;
  }

  /** Drops old segments, but keeps one closed one so that a node which was away briefly needs no snapshot. */
  compact(): void {
    const kept = this.group.log.segments.at(-2);

    if (kept?.hasCheckpoint && kept.baseIndex > this.group.log.firstIndex) {
      void this.group.moveStart(kept.baseIndex);
    }
  }

  /** A refusal must rest on current state too, so leadership is confirmed even if nothing will be appended. */
  private async becomeReady(signal: AbortSignal): Promise<void> {
    const { group } = this;
    const leads = (): boolean => group.leader === this.options.nodeId;

    throwIfAborted(signal);

    if (leads()) {
      await group.catchUp(signal);
    }

    // The caller before may have stopped waiting for its proposal.
    await group.until(
      () => group.decidingTerm !== this.lastProposal.term || group.appliedIndex >= this.lastProposal.index,
      signal,
    );

    if (group.decidingTerm === undefined) {
      throw group.notLeading();
    }
  }

  /** Comes before each decision, so that the level rises as the last node to be upgraded registers. */
  private async raiseLevel(signal: AbortSignal): Promise<void> {
    const level = nextLevel(this);

    if (level !== undefined) {
      await this.commit('', { change: { case: 'raiseFeatureLevel', value: level } }, signal);
    }
  }

  private async commit(
    requestId: string,
    command: Omit<Decision, 'subjectId'>,
    signal: AbortSignal,
  ): Promise<void> {
    const payload = toBinary(MetadataCommandSchema, create(MetadataCommandSchema, { requestId, ...command }));
    const index = this.group.propose({ kind: 'command', flush: true, payload });

    this.lastProposal = { term: this.group.decidingTerm ?? 0, index };

    await abortable(this.group.whenHeld(index, 'majority'), signal).catch((error: unknown) => {
      throw TowpathError.from(error).withOutcome('unknown');
    });
  }

  private cannotAsk(what: string): TowpathError {
    const cause = this.group.notLeading().message;

    return new TowpathError(
      'NO_LEADER',
      `Node ${this.options.nodeId} knows no ${what} and cannot ask. ${cause}`,
    );
  }
}
