// The topics of one import: keeps those of the target in step with the source's, and brings each partition up to date.

import { present } from '../../base/assert.js';
import { messageOf, quote, someOf, TowpathError } from '../../base/error.js';
import { checkTopicName } from '../../base/topic-name.js';
import { ImportState } from '../../gen/towpath/v1/admin_pb.js';
import { TOPIC_SETTINGS, type TopicSettings } from '../../settings/topic.js';
import { inParallel } from '../backup/job.js';
import { type CopyParts, PartitionCopy } from './partition-copy.js';
import type { Masking, SourcePartition, SourceTopic } from './source.js';
import { carrySettings, type SkippedSetting } from './topic-settings.js';

/** Each holds a fetch and a few ranges, which bounds the memory. */
const PARTITIONS_AT_ONCE = 8;
const TOPICS_AT_ONCE = 8;

export interface TopicParts extends CopyParts {
  /** Nothing stands for all. */
  readonly names: readonly string[] | undefined;
  readonly minRetentionMs: number | undefined;

  /** Says a thing once, however often it is given. */
  readonly warn: (text: string) => void;
}

export interface ImportedTopic {
  readonly name: string;

  /** At the target. */
  readonly id: number;

  /** What the target has been told of the source. */
  readonly identity: string;
  readonly skippedSettings: readonly SkippedSetting[];
  readonly copies: readonly PartitionCopy[];
  isOpen: boolean;
}

function whyNotName(name: string): string | undefined {
  try {
    return void checkTopicName(name);
  } catch (error) {
    return messageOf(error);
  }
}

export class ImportedTopics {
  readonly byName = new Map<string, ImportedTopic>();

  /** The topics that this run has given up on, and why. */
  private readonly aside = new Map<string, TowpathError>();

  constructor(private readonly parts: TopicParts) {}

  get closed(): ImportedTopic[] {
    return [...this.byName.values()].filter(({ name, isOpen }) => !isOpen && !this.aside.has(name));
  }

  /**
   * Gives every partition that is behind a turn. A failure that may pass holds up no other, and is thrown in the end. Any
   * other ends the pass, unless it is one topic's and `onLasting` takes it.
   */
  async pass(onLasting?: (topic: string, failure: TowpathError) => void): Promise<void> {
    const { source } = this.parts;
    const topics = await this.survey();
    const maskingOf = await source.maskingOf(topics.map(({ name }) => name));
    const begun: SourceTopic[] = [];
    const byLeader = new Map<number, SourcePartition[]>();
    const failures: TowpathError[] = [];
    const keep = (error: unknown, topic?: string): void => {
      const failure = TowpathError.from(error);

      if (failure.retryable) {
        failures.push(failure);
      } else if (topic !== undefined && onLasting !== undefined) {
        onLasting(topic, failure);
      } else {
        throw error;
      }
    };

    await inParallel(topics, TOPICS_AT_ONCE, (topic) =>
      this.begin(topic, maskingOf).then(
        () => void begun.push(topic),
        (error: unknown) => keep(error, topic.name),
      ),
    );

    for (const partition of begun.flatMap(({ partitions }) => partitions)) {
      byLeader
        .set(partition.leaderId, byLeader.get(partition.leaderId) ?? [])
        .get(partition.leaderId)
        ?.push(partition);
    }

    const found = await Promise.all(
      [...byLeader.values()].map(async (partitions) => {
        const boundsOf = await source.boundsOf(partitions).catch(keep);

        return boundsOf ? partitions.map((partition) => ({ partition, boundsOf })) : [];
      }),
    );

    // Neighbours then have different leaders.
    const due = found.flatMap((led) => [...led.entries()]).sort(([left], [right]) => left - right);

    await inParallel(due, PARTITIONS_AT_ONCE, async ([, { partition, boundsOf }], hasFailed) => {
      const { copies, isOpen } = present(this.byName.get(partition.topic), 'a topic has been begun');
      const copy = present(copies[partition.index], "a source's partitions are numbered from 0");

      try {
        const bounds = boundsOf(partition);

        await (isOpen ? copy.look(bounds) : copy.catchUp(partition, bounds, hasFailed));
      } catch (error) {
        keep(error, partition.topic);
      }
    });

    if (failures[0] !== undefined) {
      throw failures[0];
    }
  }

  setAside(name: string, failure: TowpathError): void {
    this.aside.set(name, failure);
    this.parts.warn(`Topic ${quote(name)} is no longer followed. ${failure.message}`);
  }

  checkNoneIsAside(): void {
    const [failure] = this.aside.values();

    if (failure !== undefined) {
      throw failure;
    }
  }

  /** A topic comes after those above it, so that it inherits their sensitive fields and needs no copy. */
  async open(): Promise<void> {
    const { closed } = this;
    const depthOf = ({ name }: ImportedTopic): number => name.split('.').length;

    for (const depth of [...new Set(closed.map(depthOf))].toSorted((one, other) => one - other)) {
      const level = closed.filter((topic) => depthOf(topic) === depth);

      await inParallel(level, TOPICS_AT_ONCE, async (topic) => {
        await this.parts.call('finishImport', { name: topic.name });
        topic.isOpen = true;
      });
    }
  }

  /** A name that cannot be taken stops an import only before it has changed anything. */
  private async survey(): Promise<SourceTopic[]> {
    const { source, names, warn } = this.parts;

    const listed = (await source.topics(names)).filter(({ isInternal }) => !isInternal);
    const listedNames = new Set(listed.map(({ name }) => name));
    const misnamed = [...listedNames].filter((name) => whyNotName(name));
    const missing = names?.find((name) => !listedNames.has(name));

    if (missing !== undefined && this.byName.size === 0) {
      throw new TowpathError('TOPIC_NOT_FOUND', `The source has no topic ${quote(missing)}. Check the name.`);
    }

    if (misnamed[0] !== undefined) {
      const message = `These topics cannot have their names here: ${someOf(misnamed.map(quote))}. ${whyNotName(misnamed[0])}`;

      if (this.byName.size === 0) {
        throw new TowpathError(
          'INVALID_NAME',
          `${message} Nothing was changed. Choose the others with --topic.`,
        );
      }

      warn(message);
    }

    for (const { name } of this.closed.filter((topic) => !listedNames.has(topic.name))) {
      warn(
        `The source no longer has topic ${quote(name)}. It stays closed here, until "towpath kafka open" opens it.`,
      );
      this.byName.delete(name);
    }

    return listed.filter(({ name }) => !misnamed.includes(name) && !this.aside.has(name));
  }

  /** The target is told again whenever the source has grown, masks other fields or is another, and refuses the last. */
  private async begin(
    { name, id: sourceTopicId, partitions }: SourceTopic,
    maskingOf: (name: string) => Masking | undefined,
  ): Promise<void> {
    const { source, call, minRetentionMs, warn } = this.parts;
    const known = this.byName.get(name);
    const masking = maskingOf(name);
    const identity = JSON.stringify([source.clusterId, sourceTopicId, masking]);

    if (known?.identity === identity && known.copies.length >= partitions.length) {
      return;
    }

    const replicas = Math.min(...partitions.map(({ replicaCount }) => replicaCount)) || 1;
    const { settings, skipped } = carrySettings(await source.configsOf(name), replicas);
    const wanted: Partial<TopicSettings> = { ...settings, partitions: partitions.length, replicas };
    const { topic } = await call('beginImport', {
      name,
      sourceClusterId: source.clusterId,
      sourceTopicId,
      masking,
      settings: TOPIC_SETTINGS.toWire(wanted),
      minRetentionMs: TOPIC_SETTINGS.toWire({ retentionMs: minRetentionMs }).retentionMs,
    }).catch((error: TowpathError) => {
      throw error.reason === 'INVALID_SETTING'
        ? new TowpathError(error.reason, `Topic ${quote(name)} cannot be imported. ${error.message}`)
        : error;
    });
    const { id: topicId, import: mark, settings: held } = present(topic, 'a response has its topic');
    const isOpen = mark?.state === ImportState.FINISHED;
    const actual = TOPIC_SETTINGS.withDefaults(held);
    const differences = (Object.keys(wanted) as (keyof TopicSettings)[]).filter(
      (each) => actual[each] !== wanted[each],
    );
    const kept = known?.id === topicId ? known.copies : [];
    const copies = partitions.map(
      (_, partition) => kept[partition] ?? new PartitionCopy(this.parts, { topic: name, topicId, partition }),
    );

    this.byName.set(name, { name, id: topicId, identity, skippedSettings: skipped, copies, isOpen });

    if (isOpen) {
      return warn(`Topic ${quote(name)} has been imported and opened before, and is left as it is.`);
    }

    skipped.forEach((each) =>
      warn(`Topic ${quote(name)} does not get ${quote(`${each.name}=${each.value}`)}. ${each.reason}`),
    );

    if (differences.length > 0) {
      warn(
        `Topic ${quote(name)} differs from its source in: ${differences.join(', ')}. See "towpath topic describe".`,
      );
    }
  }
}
