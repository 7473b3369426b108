// One Kafka client under faults: it finds leaders and coordinators, and keeps a connection to each node.

import { sleep } from '../../../src/base/wait.js';
import type { Clock } from '../../../src/env/clock.js';
import type { History } from '../../checker/history.js';
import type { FakeRandom } from '../../sim/fake-random.js';
import { CONNECTION_LOST, nameOfCode } from '../connection.js';

const CALL_LIMIT_MS = 2500;

/** The errors on which stock clients look again and retry. */
const PASSING = [
  ...['LEADER_NOT_AVAILABLE', 'NOT_LEADER_OR_FOLLOWER', 'UNKNOWN_TOPIC_OR_PARTITION', 'REQUEST_TIMED_OUT'],
  ...['NOT_ENOUGH_REPLICAS', 'NOT_ENOUGH_REPLICAS_AFTER_APPEND', 'KAFKA_STORAGE_ERROR'],
  ...['FENCED_LEADER_EPOCH', 'UNKNOWN_LEADER_EPOCH', 'COORDINATOR_NOT_AVAILABLE', 'NOT_COORDINATOR'],
  ...['UNKNOWN_TOPIC_ID', 'NO_ANSWER'],
];

export interface Place {
  readonly topic: string;
  readonly partition: number;
}

/** What the simulator or the chaos run lends to its Kafka clients. */
export interface KafkaScene {
  readonly clock: Clock;
  readonly random: FakeRandom;
  readonly history: History;
  readonly nodes: readonly number[];
  connect(node: number);

  /** The partitions of the topics that exist now. */
  places(): Place[];

  /** Whether a loss outside the promise has hit the topic. */
  mayHaveLost(topic: string): boolean;
  mayExpire(topic: string): boolean;
  count(kind: string, detail?: string): void;
  fail(failure: string): void;
}

export class KafkaClient {
  private readonly connections = new Map();
  private readonly leaders = new Map<string, { leaderId: number; leaderEpoch: number }>();
  private coordinator: number | undefined;

  constructor(private readonly scene: KafkaScene) {}

  /** The answer, with its error by name. `partOf` finds the part that has the error. */
  async call(node: number, name: string, request: object, { partOf = (whole) => whole, waitMs = 0 } = {}) {
    if (this.connections.get(node)?.isClosed !== false) {
      this.connections.set(node, this.scene.connect(node));
    }

    const answer = await this.connections
      .get(node)
      .call(name, request, { timeoutMs: CALL_LIMIT_MS + waitMs })
      .then(partOf, (error) =>
        error.message === CONNECTION_LOST.message ? undefined : Promise.reject(error),
      );
    const error = answer === undefined ? 'NO_ANSWER' : nameOfCode(answer.errorCode ?? 0);

    if (error !== 'NONE') {
      this.scene.count(`kafka: ${name} ${error}`, `node ${node}`);
    }

    return { ...answer, error };
  }

  callAny(name: string, request: object, options?: object) {
    return this.call(this.scene.random.pick(this.scene.nodes), name, request, options);
  }

  /** As last heard. Nothing if there is none now. */
  async leaderOf({ topic, partition }: Place) {
    const key = `${topic} ${partition}`;

    if (!this.leaders.has(key)) {
      const { partitions, topicId } = await this.callAny(
        'Metadata',
        { topics: [{ name: topic }] },
        { partOf: ({ topics }) => topics[0] },
      );

      if (partitions?.[partition]?.leaderId > 0) {
        this.leaders.set(key, { ...partitions[partition], topicId });
      }
    }

    return this.leaders.get(key);
  }

  forgetLeader({ topic, partition }: Place): void {
    this.leaders.delete(`${topic} ${partition}`);
  }

  /** A request about one partition. */
  async callLeader(leader, { topic, partition }: Place, name: string, asked: object, request = {}) {
    const partitions = [{ index: partition, currentLeaderEpoch: leader.leaderEpoch, ...asked }];
    const answer = await this.call(
      leader.leaderId,
      name,
      { ...request, topics: [{ name: topic, topicId: leader.topicId, partitions }] },
      { partOf: ({ topics }) => topics[0].partitions[0] },
    );

    if (answer.error !== 'NONE') {
      this.forgetLeader({ topic, partition });
    }

    return answer;
  }

  async callCoordinator(groupId: string, name: string, request: object, options?: object) {
    if (this.coordinator === undefined) {
      const found = await this.callAny(
        'FindCoordinator',
        { coordinatorKeys: [groupId] },
        { partOf: ({ coordinators }) => coordinators[0] },
      );

      if (found.error !== 'NONE') {
        return found;
      }

      this.coordinator = found.nodeId;
    }

    const answer = await this.call(this.coordinator, name, { groupId, ...request }, options);

    if (PASSING.includes(answer.error)) {
      this.coordinator = undefined;
    }

    return answer;
  }

  /** Waits before a retry. The run fails if a stock client would not retry. */
  async backOff(what: string, { error = 'NO_ANSWER', errorMessage = '' } = {}): Promise<void> {
    if (!PASSING.includes(error)) {
      this.scene.fail(`Kafka's ${what} failed with ${error}. ${errorMessage ?? ''}`);
    }

    await this.rest(400);
  }

  rest(longestMs: number): Promise<void> {
    return sleep(this.scene.clock, 1 + this.scene.random.below(longestMs));
  }

  close(): void {
    this.connections.forEach((connection) => connection.close());
  }
}
