// Sets Kafka's clients to work on a chaos run's topics, over real sockets.

import { systemClock } from '../../src/base/system.js';
import type { History } from '../checker/history.js';
import type { ProcessCluster } from '../e2e/process-cluster.js';
import { CONNECTION_LOST, SocketConnection } from '../kafka/connection.js';
import { KAFKA_FRAMING_BYTES } from '../kafka/load/producer.js';
import { KafkaWorkload } from '../kafka/load/workload.js';
import type { FakeRandom } from '../sim/fake-random.js';
import type { Tally } from './tally.js';
import type { Lane } from './topics.js';
import { RECORD_OVERHEAD_BYTES } from './workload.js';

const LONGEST_REST_MS = 400;
const CATCH_UP_LIMIT_MS = 180_000;

const NOWHERE = {
  isClosed: true,
  call: () => Promise.reject(new Error(CONNECTION_LOST.message)),
  close() {},
};

export class ChaosKafka {
  /** Errors that no fault of the run gives a reason for. */
  readonly surprises: string[] = [];
  readonly workload: KafkaWorkload;
  private writing: Promise<void> | undefined;
  private isOver = false;

  constructor(
    cluster: ProcessCluster,
    private readonly history: History,
    private readonly random: FakeRandom,
    private readonly lanes: readonly Lane[],
    events: Tally,
  ) {
    const scene = {
      clock: systemClock,
      random,
      history,
      nodes: cluster.ids,

      // A client may still take a node that has been removed for a leader.
      connect: (node) => (cluster.ids.includes(node) ? new SocketConnection(cluster.address(node)) : NOWHERE),
      places: () => lanes.map(({ topic, partition }) => ({ topic, partition })),
      mayHaveLost: () => false,
      mayExpire: (topic) => lanes.some((lane) => lane.topic === topic && lane.settings.retentionBytes),
      count: (kind) => events.add(kind),
      fail: (failure) => this.surprises.push(failure),
    };

    this.workload = new KafkaWorkload(scene, (place) => this.booksOf(place));
  }

  start(): void {
    const pick = () => {
      const { topic, partition } = this.random.pick(this.lanes);

      return { topic, partition };
    };

    this.writing = this.workload.run(pick, LONGEST_REST_MS, () => this.isOver);
  }

  /** Resolves once every send has ended. */
  async stopWriting(): Promise<void> {
    this.isOver = true;
    await this.writing;
  }

  finish(): Promise<void> {
    return this.workload.finish(CATCH_UP_LIMIT_MS);
  }

  private booksOf({ topic, partition }) {
    const { history } = this;
    const { syncFlush: flushed = true } = this.lanes.find((lane) => lane.topic === topic).settings;

    return {
      begin(producer, acks) {
        const value = `kafka.${history.sends.size}`;
        const storedBytes = value.length + RECORD_OVERHEAD_BYTES + KAFKA_FRAMING_BYTES;

        return history.send({ topic, producer, acks, value, storedBytes });
      },
      acknowledged(send, offset) {
        const holders = send.acks === 1 ? 'leader' : 'majority';

        history.acknowledged(send, { partition, offset, durability: { holders, flushed } });
      },
    };
  }
}
