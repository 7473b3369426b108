// Managing topics and looking at the cluster.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { present } from '../base/assert.js';
import { quote, TowpathError } from '../base/error.js';
import { randomId } from '../base/ids.js';
import { checkTopicName } from '../base/topic-name.js';
import type { Random } from '../env/random.js';
import * as wire from '../gen/towpath/v1/admin_pb.js';
import { methods } from '../record/methods.js';
import { CALL_RULES, type CallOptions, checkObject, checkOptions, checkValue, RULES } from './options.js';
import type { Router } from './router.js';

export interface TopicSettings {
  /** From 1 (default) to 1,024. It can grow, which moves keys between partitions, but never shrink. */
  readonly partitions?: number | undefined;

  /** Copies of each partition. Default: the smaller of 3 and the number of nodes. */
  readonly replicas?: number | undefined;

  /** How long a message can be read: at least 1,000 ms, or null for ever. Default: 72 hours. */
  readonly retentionMs?: number | null | undefined;

  /** Bytes to keep in each partition before old segments go, or null (default) for no limit. */
  readonly retentionBytes?: number | null | undefined;

  /** The size at which a segment file is closed: 1 KiB to 1 GiB. Default: 64 MiB. */
  readonly segmentBytes?: number | undefined;

  /** The size of the largest message: 1 KiB to 8 MiB. Default: 1 MiB. */
  readonly maxMessageBytes?: number | undefined;

  /** Makes acks -1 wait for every replica instead of a majority. Default: false. */
  readonly syncReplication?: boolean | undefined;

  /** Makes a replica fsync a write before it counts as held. Default: true. */
  readonly syncFlush?: boolean | undefined;

  /** At most 1,024 bytes. Default: empty. */
  readonly description?: string | undefined;
}

type SettledSettings = { readonly [Name in keyof TopicSettings]-?: Exclude<TopicSettings[Name], undefined> };

export interface Topic extends Omit<SettledSettings, 'partitions'> {
  readonly name: string;

  /** Never reused, even when the name is. */
  readonly id: number;
  readonly application: string;
  readonly createTime: Date;
  readonly partitionCount: number;
}

export interface PartitionDescription {
  readonly id: number;
  readonly leader: number | null;

  /** The voters' node ids, the preferred leader first. */
  readonly replicas: readonly number[];

  /** The oldest offset that can be read. Null if no replica answered. */
  readonly startOffset: number | null;

  /** The next offset to be committed. Null if no replica answered. */
  readonly endOffset: number | null;

  /** True if no leader confirmed the offsets. */
  readonly stale: boolean;
}

export interface TopicDescription extends Topic {
  readonly partitions: readonly PartitionDescription[];

  /** True if the settings or any partition's offsets may be out of date, for want of a leader. */
  readonly stale: boolean;
}

export interface NodeDescription {
  readonly id: number;

  /** Null until the node has first joined. */
  readonly address: string | null;
  readonly peerAddress: string;
  readonly up: boolean;
  readonly replicaCount: number;
  readonly leaderCount: number;
}

export interface Problem {
  /**
   * `NODE_DOWN`, `NODE_JOINING`, `DISK_FULL`, `NO_LEADER`, `REPLICA_BEHIND`, `REPLICA_SUSPECT` or
   * `REPLICA_FAILED`. More may be added.
   */
  readonly kind: string;
  readonly message: string;
  readonly node: number | null;
  readonly topic: string | null;
  readonly partition: number | null;
}

export interface ClusterDescription {
  /** Null until the founding nodes have met. */
  readonly clusterId: string | null;

  /** The node that answered. */
  readonly nodeId: number;
  readonly metadataLeader: number | null;
  readonly nodes: readonly NodeDescription[];
  readonly topicCount: number;
  readonly partitionCount: number;

  /** True when there are no problems. */
  readonly healthy: boolean;
  readonly problems: readonly Problem[];
}

export interface ListOptions extends CallOptions {
  /** Lists only names that begin with this. */
  readonly prefix?: string | undefined;

  /** Called if the cluster has no quorum, so that the list may be out of date. */
  readonly onStale?: (() => void) | undefined;
}

const LIST_RULES = { ...CALL_RULES, prefix: RULES.text, onStale: RULES.callback };
const TOPIC_EXAMPLE = "{ name: 'orders', partitions: 3 }";

export class Admin {
  /** @internal */
  constructor(
    private readonly router: Router,
    private readonly random: Random,
  ) {}

  /** Resolves once the topic can be written to. With `ifNotExists`, an existing one is returned unchanged. */
  async createTopic(
    wanted: TopicSettings & { readonly name: string; readonly ifNotExists?: boolean | undefined },
    options?: CallOptions,
  ): Promise<Topic & { readonly created: boolean }> {
    checkObject('createTopic', wanted, TOPIC_EXAMPLE);

    const { name, ifNotExists, ...settings } = wanted;

    checkOptions('createTopic', { ifNotExists }, { ifNotExists: RULES.flag });
    checkOptions('createTopic', options, CALL_RULES);

    const request = create(wire.CreateTopicRequestSchema, {
      name: checkTopicName(name),
      ifNotExists,
      settings: settingsToWire(settings),
      requestId: randomId(this.random),
    });
    const { topic, created } = await this.router.call(methods.createTopic, request, options);

    return { ...topicFromWire(topic), created };
  }

  /** Changes the settings that are given, and resolves once every partition has committed them. */
  async alterTopic(wanted: TopicSettings & { readonly name: string }, options?: CallOptions): Promise<Topic> {
    checkObject('alterTopic', wanted, TOPIC_EXAMPLE);
    checkOptions('alterTopic', options, CALL_RULES);

    const { name, ...settings } = wanted;
    const request = create(wire.UpdateTopicRequestSchema, {
      name: checkTopicName(name),
      settings: settingsToWire(settings),
      requestId: randomId(this.random),
    });

    return topicFromWire((await this.router.call(methods.updateTopic, request, options)).topic);
  }

  async describeTopic(name: string, options?: CallOptions): Promise<TopicDescription> {
    checkOptions('describeTopic', options, CALL_RULES);

    const response = await this.router.call(
      methods.getTopic,
      create(wire.GetTopicRequestSchema, { name: checkTopicName(name) }),
      options,
    );
    const partitions = response.partitions.map((partition) => ({
      id: partition.id,
      leader: partition.leader ?? null,
      replicas: partition.replicas,
      startOffset: partition.startOffset === undefined ? null : Number(partition.startOffset),
      endOffset: partition.endOffset === undefined ? null : Number(partition.endOffset),
      stale: partition.stale,
    }));

    return {
      ...topicFromWire(response.topic),
      partitions,
      stale: response.stale || partitions.some((partition) => partition.stale),
    };
  }

  /** All pages, in name order. */
  async listTopics(options: ListOptions = {}): Promise<Topic[]> {
    checkOptions('listTopics', options, LIST_RULES);

    const topics: Topic[] = [];
    let pageToken = '';

    do {
      const request = create(wire.ListTopicsRequestSchema, {
        prefix: options.prefix,
        pageSize: 500,
        pageToken,
      });
      const page = await this.router.call(methods.listTopics, request, options);

      if (page.stale) {
        options.onStale?.();
      }

      topics.push(...page.topics.map(topicFromWire));
      pageToken = page.nextPageToken;
    } while (pageToken !== '');

    return topics;
  }

  /** Deletes the topic and its messages for good. */
  async deleteTopic(name: string, options?: CallOptions): Promise<void> {
    checkOptions('deleteTopic', options, CALL_RULES);

    const request = create(wire.DeleteTopicRequestSchema, {
      name: checkTopicName(name),
      requestId: randomId(this.random),
    });

    await this.router.call(methods.deleteTopic, request, options);
  }

  /**
   * Brings back a partition that is offline because no replica has a whole copy, with the most that any has left.
   * Every replica must be up. Offsets from `endOffset` on will be used again.
   */
  async acceptLoss(
    topic: string,
    partition: number,
    options?: CallOptions,
  ): Promise<{ readonly startOffset: number; readonly endOffset: number }> {
    checkValue('partition', partition, RULES.partition);
    checkOptions('acceptLoss', options, CALL_RULES);

    const request = create(wire.AcceptLossRequestSchema, { topic: checkTopicName(topic), partition });
    const { startOffset, endOffset } = await this.router.call(methods.acceptLoss, request, options);

    return { startOffset: Number(startOffset), endOffset: Number(endOffset) };
  }

  /** The cluster as one node sees it. It answers without a quorum too. */
  async describeCluster(options?: CallOptions): Promise<ClusterDescription> {
    checkOptions('describeCluster', options, CALL_RULES);

    const cluster = await this.router.call(methods.getCluster, create(wire.GetClusterRequestSchema), options);

    return {
      clusterId: cluster.clusterId || null,
      nodeId: cluster.nodeId,
      metadataLeader: cluster.metadataLeader ?? null,
      nodes: cluster.nodes.map(({ id, address, peerAddress, up, replicaCount, leaderCount }) => ({
        id,
        address: address || null,
        peerAddress,
        up,
        replicaCount,
        leaderCount,
      })),
      topicCount: cluster.topicCount,
      partitionCount: cluster.partitionCount,
      healthy: cluster.problems.length === 0,
      problems: cluster.problems.map(({ kind, message, node = null, topic = null, partition = null }) => ({
        kind,
        message,
        node,
        topic,
        partition,
      })),
    };
  }
}

/** On the wire, -1 stands for no limit. */
const NO_LIMIT = -1n;

function settingsToWire(settings: TopicSettings): MessageInitShape<typeof wire.TopicSettingsSchema> {
  const { field: fields, fields: known } = wire.TopicSettingsSchema;
  const converted: Record<string, unknown> = {};

  for (const [name, value] of Object.entries(settings) as [string, unknown][]) {
    if (!Object.hasOwn(fields, name)) {
      const names = known.map((field) => field.localName).join(', ');

      throw new TowpathError(
        'INVALID_SETTING',
        `${quote(name)} is not a topic setting. Use one of ${names}.`,
      );
    }

    converted[name] = value === undefined ? undefined : settingToWire(name as keyof TopicSettings, value);
  }

  return converted;
}

/** Checks only that the value can be sent. The broker checks its range. */
function settingToWire(name: keyof TopicSettings, value: unknown): unknown {
  function expect(holds: boolean, expected: string): void {
    if (!holds) {
      throw new TowpathError('INVALID_SETTING', `${name} must be ${expected}, not ${JSON.stringify(value)}.`);
    }
  }

  const isCount = Number.isSafeInteger(value) && (value as number) >= 0;

  switch (name) {
    case 'description':
      expect(typeof value === 'string', 'a string');

      return value;
    case 'syncFlush':
    case 'syncReplication':
      expect(typeof value === 'boolean', 'true or false');

      return value;
    case 'partitions':
    case 'replicas':
      expect(isCount && (value as number) < 2 ** 32, 'a small whole number from 1');

      return value;
    case 'retentionMs':
    case 'retentionBytes':
      expect(isCount || value === null, 'a positive whole number, or null for no limit');

      return value === null ? NO_LIMIT : BigInt(value as number);
    case 'segmentBytes':
    case 'maxMessageBytes':
      expect(isCount, 'a positive whole number');

      return BigInt(value as number);
  }
}

function topicFromWire(answer: wire.Topic | undefined): Topic {
  const topic = present(answer, 'a response has its topic');
  const settings = present(topic.settings, 'a topic has settings') as Required<wire.TopicSettings>;

  return {
    name: topic.name,
    id: topic.id,
    application: topic.application,
    description: settings.description ?? '',
    createTime: new Date(Number(topic.createTimeMs)),
    partitionCount: Number(settings.partitions),
    replicas: Number(settings.replicas),
    retentionMs: settings.retentionMs === NO_LIMIT ? null : Number(settings.retentionMs),
    retentionBytes: settings.retentionBytes === NO_LIMIT ? null : Number(settings.retentionBytes),
    segmentBytes: Number(settings.segmentBytes),
    maxMessageBytes: Number(settings.maxMessageBytes),
    syncReplication: settings.syncReplication === true,
    syncFlush: settings.syncFlush === true,
  };
}
