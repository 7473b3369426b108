// The cluster that is imported from: its brokers, and what its topics' leaders are asked. Each method is one attempt.

import { formatAddress } from '../../base/address.js';
import { quote, TowpathError } from '../../base/error.js';
import { MIB } from '../../base/units.js';
import type { SourceRecord } from '../../gen/towpath/v1/import_pb.js';
import { uuid } from '../../kafka/codec/types.js';
import { MASKING_CONFIGS, Resource } from '../../kafka/configs.js';
import { Code } from '../../kafka/errors.js';
import { DESCRIBE_CONFIGS } from '../../kafka/requests/describe-configs.js';
import { FETCH } from '../../kafka/requests/fetch.js';
import { LIST_OFFSETS } from '../../kafka/requests/list-offsets.js';
import { METADATA } from '../../kafka/requests/metadata.js';
import { OFFSET_FOR_LEADER_EPOCH } from '../../kafka/requests/offset-for-leader-epoch.js';
import type { Fetched } from './committed.js';
import { Connection, type Request } from './connection.js';
import type { Properties } from './properties.js';
import { checkCode } from './refusal.js';
import type { SourceConfig } from './topic-settings.js';

const FETCH_BYTES = 2 * MIB;
const Isolation = { uncommitted: 0, committed: 1 };
const Wanted = { end: -1, start: -2 };

export interface SourcePartition {
  readonly topic: string;
  readonly topicId: string;
  readonly index: number;

  /** Both are -1 while they are not known. */
  readonly leaderId: number;
  readonly leaderEpoch: number;
  readonly replicaCount: number;
}

export interface Masking {
  readonly sensitiveFields: string[];
  readonly exemptSubtopics: string[];
  readonly inheritedFields: string[];
}

export interface SourceTopic {
  readonly name: string;

  /** Empty if the source has no ids for its topics. */
  readonly id: string;
  readonly isInternal: boolean;

  /** In order. */
  readonly partitions: readonly SourcePartition[];
}

export interface Bounds {
  readonly startOffset: number;

  /** Where the oldest open transaction begins, or else the end. */
  readonly stableOffset: number;
  readonly endOffset: number;
}

export function titleOf({ topic, index }: Pick<SourcePartition, 'topic' | 'index'>): string {
  return `partition ${index} of ${quote(topic)}`;
}

export class Source {
  clusterId = '';

  /** By node id. */
  brokers: ReadonlyMap<number, string> = new Map();

  private readonly connections = new Map<string, Connection>();
  private closed: TowpathError | undefined;

  /** The broker that is asked what any can answer. */
  private contact: string | undefined;

  constructor(
    private readonly seeds: readonly string[],
    private readonly properties: Properties,
    private readonly timeoutMs: number,
  ) {}

  async ask<Asked, Answer>(
    address: string,
    api: Request<Asked, Answer>,
    request: NoInfer<Asked>,
  ): Promise<Answer> {
    if (this.closed !== undefined) {
      throw this.closed;
    }

    const known = this.connections.get(address);
    const connection =
      known && !known.failure ? known : new Connection(address, this.properties, this.timeoutMs);

    this.connections.set(address, connection);

    return connection.call(api, request);
  }

  async askAny<Asked, Answer>(api: Request<Asked, Answer>, request: NoInfer<Asked>): Promise<Answer> {
    const failures: unknown[] = [];

    for (const address of new Set([this.contact ?? [], this.seeds, [...this.brokers.values()]].flat())) {
      try {
        const answer = await this.ask(address, api, request);

        this.contact = address;

        return answer;
      } catch (error) {
        if (!TowpathError.from(error).retryable) {
          throw error;
        }

        failures.push(error);
      }
    }

    throw failures[0];
  }

  /** After a failure, since a broker that is cut off would go on naming the old leaders. */
  changeContact(): void {
    const addresses = [...this.brokers.values()];

    this.contact = addresses[(addresses.indexOf(this.contact ?? '') + 1) % addresses.length];
  }

  /** Those of the names that it has, or without names all that its user may see. */
  async topics(names: readonly string[] | undefined): Promise<SourceTopic[]> {
    const { clusterId, brokers, topics } = await this.askAny(METADATA, {
      topics: names?.map((name) => ({ name })) ?? null,
      allowAutoTopicCreation: false,
    });

    this.clusterId = clusterId ?? '';
    this.brokers = new Map(brokers.map((broker) => [broker.nodeId, formatAddress(broker)]));

    const known = topics.filter(({ errorCode }) => errorCode !== Code.UNKNOWN_TOPIC_OR_PARTITION);

    return known.map(({ errorCode, topicId, isInternal, partitions, ...topic }) => {
      const name = topic.name ?? '';

      checkCode(errorCode, `topic ${quote(name)}`);

      return {
        name,
        id: topicId === uuid.fallback ? '' : topicId,
        isInternal,
        partitions: partitions
          .map(({ index, leaderId, leaderEpoch, replicaNodes: { length: replicaCount } }) => ({
            topic: name,
            topicId,
            index,
            leaderId,
            leaderEpoch,
            replicaCount,
          }))
          .sort((left, right) => left.index - right.index),
      };
    });
  }

  async configsOf(name: string): Promise<readonly SourceConfig[]> {
    const { results } = await this.askAny(DESCRIBE_CONFIGS, { resources: [{ type: Resource.topic, name }] });

    return answered(results[0], `the settings of ${quote(name)}`).configs;
  }

  /** The function that it resolves with gives nothing for a topic that masks nothing, and throws for one that was refused. */
  async maskingOf(names: readonly string[]): Promise<(name: string) => Masking | undefined> {
    const keys = Object.values(MASKING_CONFIGS);
    const { results } = await this.askAny(DESCRIBE_CONFIGS, {
      resources: names.map((name) => ({ type: Resource.topic, name, keys })),
    });
    const byName = new Map(results.map((result) => [result.name, result]));

    return (name) => {
      const { configs } = answered(byName.get(name), `the settings of ${quote(name)}`);
      const [sensitiveFields = [], exemptSubtopics = [], inheritedFields = []] = keys.map((key) =>
        configs.find((config) => config.name === key)?.value?.split(','),
      );

      return sensitiveFields.length + inheritedFields.length > 0
        ? { sensitiveFields, exemptSubtopics, inheritedFields }
        : undefined;
    };
  }

  /** For partitions that have one leader. The function that it resolves with throws for one that was refused. */
  async boundsOf(partitions: readonly SourcePartition[]): Promise<(partition: SourcePartition) => Bounds> {
    const leader = this.leaderOf(partitions[0] as SourcePartition);

    const list = async (
      timestamp: number,
      isolationLevel: number,
    ): Promise<(of: SourcePartition) => number> => {
      const asked = new Map<string, { index: number; currentLeaderEpoch: number; timestamp: number }[]>();

      for (const { topic, index, leaderEpoch: currentLeaderEpoch } of partitions) {
        asked
          .set(topic, asked.get(topic) ?? [])
          .get(topic)
          ?.push({ index, currentLeaderEpoch, timestamp });
      }

      const { topics } = await this.ask(leader, LIST_OFFSETS, {
        isolationLevel,
        topics: [...asked].map(([name, each]) => ({ name, partitions: each })),
      });
      const found = new Map(
        topics.flatMap((topic) =>
          topic.partitions.map((each) => [`${topic.name} ${each.index}`, each] as const),
        ),
      );

      return (of) => answered(found.get(`${of.topic} ${of.index}`), `the offsets of ${titleOf(of)}`).offset;
    };

    // In this order, none can be found past the next.
    const start = await list(Wanted.start, Isolation.uncommitted);
    const stable = await list(Wanted.end, Isolation.committed);
    const end = await list(Wanted.end, Isolation.uncommitted);

    return (of) => ({ startOffset: start(of), stableOffset: stable(of), endOffset: end(of) });
  }

  /** Whether the log has been cut back to before a record that it had, even if it has grown again since. */
  async hasLost(partition: SourcePartition, { offset, leaderEpoch }: SourceRecord): Promise<boolean> {
    const { topic: name, index, leaderEpoch: currentLeaderEpoch } = partition;

    if (leaderEpoch < 0) {
      return false;
    }

    const { topics } = await this.ask(this.leaderOf(partition), OFFSET_FOR_LEADER_EPOCH, {
      replicaId: -1,
      topics: [{ name, partitions: [{ index, currentLeaderEpoch, leaderEpoch }] }],
    });
    const { endOffset } = answered(topics[0]?.partitions[0], `the epochs of ${titleOf(partition)}`);

    return endOffset >= 0 && endOffset <= offset;
  }

  /** It is refused once the partition has another leader. */
  async fetch(partition: SourcePartition, fetchOffset: number): Promise<Fetched> {
    const { topic: name, topicId, index, leaderEpoch: currentLeaderEpoch } = partition;
    const subject = `${titleOf(partition)} from offset ${fetchOffset}`;
    const response = await this.ask(this.leaderOf(partition), FETCH, {
      maxBytes: FETCH_BYTES,
      isolationLevel: Isolation.committed,
      topics: [
        { name, topicId, partitions: [{ index, currentLeaderEpoch, fetchOffset, maxBytes: FETCH_BYTES }] },
      ],
    });

    checkCode(response.errorCode, subject);

    // A broker that throttles answers with no partition.
    return answered(
      response.topics[0]?.partitions[0] ?? { errorCode: Code.NONE, records: null, abortedTransactions: [] },
      subject,
    );
  }

  close(): void {
    const closed = (this.closed ??= new TowpathError('CLOSED', 'The import has ended.'));

    this.connections.forEach((connection) => connection.close(closed));
  }

  private leaderOf(partition: SourcePartition): string {
    const address = this.brokers.get(partition.leaderId);

    if (address === undefined) {
      throw new TowpathError(
        'UNAVAILABLE',
        `The source has no leader for ${titleOf(partition)}. Check the source.`,
      );
    }

    return address;
  }
}

function answered<Part extends { readonly errorCode: number }>(
  part: Part | undefined,
  subject: string,
): Part {
  checkCode(part?.errorCode ?? Code.UNKNOWN_SERVER_ERROR, subject);

  return part as Part;
}
