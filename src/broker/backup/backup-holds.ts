// What a backup holds still: commits while it marks the logs' ends, and compaction while it copies them. Each hold ends by
// itself, and a backup finds out if one has failed it.

import { FeatureLevel } from '../../base/feature-level.js';
import { GROUPS_TOPIC } from '../../base/topic-name.js';
import { MINUTE_MS, SECOND_MS } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';
import type { MetadataState } from '../../metadata/state.js';
import type { PeerCalls } from '../../peer/calls.js';
import type { EveryNode } from '../every-node.js';
import { targetsOf } from '../target.js';
import type { BackupRoute } from './backup-route.js';

const COMMITS_PAUSE_MS = 30 * SECOND_MS;
const COMPACTION_REST_MS = MINUTE_MS;

/** A backup makes many calls in a second, and the nodes need not hear of each. */
const RENEW_INTERVAL_MS = 5 * SECOND_MS;
const ANSWER_TIMEOUT_MS = SECOND_MS;

export class BackupHolds {
  private latestRest: { readonly askedMs: number; readonly answered: Promise<unknown> } | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly state: MetadataState,
    private readonly route: BackupRoute,
    private readonly calls: PeerCalls,
    private readonly everyNode: EveryNode,
  ) {}

  /** Resolves with the tally of all coordinators, once no transaction is committed in only some of its partitions. */
  async pauseCommits(ends: boolean, signal: AbortSignal): Promise<string> {
    const topic = this.state.topicsByName.get(GROUPS_TOPIC);
    const durationMs = ends ? 0 : COMMITS_PAUSE_MS;

    if (topic === undefined) {
      return '';
    }

    const answers = targetsOf(topic).map(({ partition }) =>
      this.route.onLeader({ topicId: topic.id, partition }, signal, (leader, { group }) =>
        this.calls.call(leader, 'holdCommits', { group: BigInt(group), durationMs }, signal),
      ),
    );

    return (await Promise.all(answers)).map(({ tally }) => tally).join(' ');
  }

  /** A node that does not answer is passed over. */
  async restCompaction(): Promise<void> {
    const askedMs = this.clock.monotonicMs();

    // A node of an earlier release would drop its link at a call that it does not know.
    if (this.state.featureLevel < FeatureLevel.two) {
      return;
    }

    if (this.latestRest === undefined || askedMs - this.latestRest.askedMs >= RENEW_INTERVAL_MS) {
      const request = { durationMs: COMPACTION_REST_MS + RENEW_INTERVAL_MS };

      this.latestRest = {
        askedMs,
        answered: this.everyNode.ask('holdCompaction', request, ANSWER_TIMEOUT_MS, undefined),
      };
    }

    await this.latestRest.answered;
  }
}
