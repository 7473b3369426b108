// Copies the committed offsets of the source's groups. Only what has changed is sent again.

import { formatAddress } from '../../base/address.js';
import { quote, TowpathError } from '../../base/error.js';
import { MINUTE_MS } from '../../base/units.js';
import type { ReadOf } from '../../kafka/codec/types.js';
import { Code } from '../../kafka/errors.js';
import { FIND_COORDINATOR } from '../../kafka/requests/find-coordinator.js';
import { LIST_GROUPS } from '../../kafka/requests/list-groups.js';
import { METADATA } from '../../kafka/requests/metadata.js';
import { OFFSET_FETCH } from '../../kafka/requests/offset-fetch.js';
import { type Call, inParallel } from '../backup/job.js';
import type { PartitionCopy } from './partition-copy.js';
import { checkCode } from './refusal.js';
import type { Source } from './source.js';

const GROUPS_AT_ONCE = 8;

/** What has not changed is sent again this often, since the target may have lost the group or moved its start. */
const RESEND_MS = MINUTE_MS;

/** What keeps one group from being copied, and no other. */
const OWN_REASONS = ['GROUP_IN_USE', 'PERMISSION_DENIED', 'INVALID_NAME', 'INVALID_ARGUMENT'];

export interface PositionParts {
  readonly source: Source;
  readonly call: Call;

  /** Says a thing once, however often it is given. */
  readonly warn: (text: string) => void;
}

type Committed = ReadOf<typeof OFFSET_FETCH.response>['topics'];

/** By name. */
export type Topics = ReadonlyMap<string, { readonly id: number; readonly copies: readonly PartitionCopy[] }>;

export class Positions {
  /** The groups that have got a position. */
  readonly copied = new Set<string>();

  /** The groups that the last copy found positions for, and could not put there. */
  readonly unmoved = new Set<string>();

  /** A group is in no list while its coordinator moves, so one that was seen is asked about until it has no offsets. */
  private readonly states = new Map<string, string>();

  /** By group, and then by topic. */
  private readonly lastSent = new Map<string, Map<string, string>>();

  constructor(private readonly parts: PositionParts) {}

  /** The last copy waits for the offsets of transactions, and sends all of them. One group's failure holds up no other. */
  async copy(topics: Topics, isLast: boolean): Promise<void> {
    const { source, warn } = this.parts;
    const failures: unknown[] = [];

    this.unmoved.clear();
    await Promise.all(
      [...source.brokers.values()].map((address) =>
        this.list(address).catch((error: unknown) => failures.push(error)),
      ),
    );
    await inParallel([...this.states.keys()], GROUPS_AT_ONCE, (group) =>
      this.copyGroup(group, topics, isLast).catch((error: unknown) => {
        const { reason, message } = TowpathError.from(error);

        if (OWN_REASONS.includes(reason)) {
          warn(`The positions of group ${quote(group)} are not copied. ${message}`);
        } else {
          failures.push(error);
        }
      }),
    );

    if (failures.length > 0) {
      throw failures[0];
    }

    if (isLast) {
      await this.checkAllWereListed();
    }
  }

  /** No broker lists the groups of a partition of Kafka's own topic that has no leader. */
  private async checkAllWereListed(): Promise<void> {
    const request = { topics: [{ name: '__consumer_offsets' }], allowAutoTopicCreation: false };
    const { topics } = await this.parts.source.askAny(METADATA, request);

    if (topics[0]?.partitions.some(({ leaderId }) => leaderId < 0)) {
      checkCode(Code.COORDINATOR_NOT_AVAILABLE, 'its groups');
    }
  }

  private async list(address: string): Promise<void> {
    const { errorCode, groups } = await this.parts.source.ask(address, LIST_GROUPS, {});

    checkCode(errorCode, 'its groups');
    groups.forEach(({ groupId, state }) => this.states.set(groupId, state));
  }

  private async copyGroup(group: string, topics: Topics, isLast: boolean): Promise<void> {
    const { call, warn } = this.parts;
    const subject = `the offsets of group ${quote(group)}`;
    const committed = await this.offsetsOf(group, subject, isLast);
    const lastSent = this.lastSent.get(group) ?? new Map<string, string>();

    if (committed.length === 0) {
      this.states.delete(group);
      this.lastSent.delete(group);

      return;
    }

    this.lastSent.set(group, lastSent);

    for (const { name: topic, partitions } of committed) {
      const { id: topicId, copies = [] } = topics.get(topic) ?? {};
      const positions = partitions.flatMap(({ index: partition, offset, metadata, errorCode }) => {
        const copy = copies[partition];

        checkCode(copy === undefined ? Code.NONE : errorCode, subject);

        return copy === undefined || offset < 0
          ? []
          : { partition, offset: Math.min(offset, copy.endOffset), metadata: metadata ?? '' };
      });
      const digest = JSON.stringify([positions, Math.floor(performance.now() / RESEND_MS)]);

      if (positions.length === 0 || (!isLast && digest === lastSent.get(topic))) {
        continue;
      }

      const { keptCount } = await call('importPositions', {
        topic,
        topicId,
        group,
        positions: positions.map((position) => ({ ...position, offset: BigInt(position.offset) })),
      }).catch((error: unknown) => {
        this.unmoved.add(group);
        throw error;
      });

      if (keptCount === 0) {
        lastSent.set(topic, digest);
        this.copied.add(group);
      } else {
        this.unmoved.add(group);
        warn(
          `Group ${quote(group)} has read further in ${quote(topic)} here than at the source, and stays where it is.`,
        );
      }

      if (isLast && !['', 'Empty', 'Dead'].includes(this.states.get(group) ?? '')) {
        warn(
          `Group ${quote(group)} still has members at the source. What they read from now on, it reads again here.`,
        );
      }
    }
  }

  private async offsetsOf(groupId: string, subject: string, requireStable: boolean): Promise<Committed> {
    const { source } = this.parts;
    const found = await source.askAny(FIND_COORDINATOR, { key: groupId, coordinatorKeys: [groupId] });
    const coordinator = found.coordinators[0] ?? found;

    checkCode(coordinator.errorCode, subject);

    const asked = { groupId, topics: null };
    const response = await source.ask(formatAddress(coordinator), OFFSET_FETCH, {
      ...asked,
      groups: [asked],
      requireStable,
    });
    const { errorCode, topics } = response.groups[0] ?? response;

    // A share group is listed too, and has no such offsets.
    checkCode(errorCode === Code.GROUP_ID_NOT_FOUND ? Code.NONE : errorCode, subject);

    return topics;
  }
}
