// Writes in bursts: through pipelined SDK producers at each acks level, and through a thin client's Publish.
// Each acknowledgement is compared with what the disks have seen.

import { create, toBinary } from '@bufbuild/protobuf';
import { errorFromWire } from '../../src/base/error-codec.js';
import { KIB } from '../../src/base/units.js';
import type { Client } from '../../src/client/client.js';
import type { Producer } from '../../src/client/producer/producer.js';
import { RawPublishRequestSchema } from '../../src/gen/towpath/internal/v1/raw_pb.js';
import { Holders } from '../../src/gen/towpath/v1/broker_pb.js';
import { RecordSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { partitionForKey } from '../../src/record/partitioner.js';
import { methods } from '../../src/protocol/methods.js';
import { ENTRY_HEADER_BYTES } from '../../src/storage/entry.js';
import { SEGMENT_HEADER_BYTES } from '../../src/storage/segment-file.js';
import type { Acknowledgement, Acks, Send } from '../checker/history.js';
import { recordFor, TRAIT_BYTES } from '../groups/traits.js';
import { type Bookkeeper, KAFKA_FRAMING_BYTES } from '../kafka/load/producer.js';
import { FEATURE_TOPIC } from './feature-workload.js';
import { folderOf, valuesIn } from './stored-log.js';
import type { SimTopic, TopicWorkload, WorkloadParts } from './topic-workload.js';

const LONGEST_REST_MS = 700;
const REMEMBERED_REQUESTS = 16;

/** The most that a record takes beside its value, if it is alone in its entry and that is alone in its segment. */
const FRAMING_BYTES = ENTRY_HEADER_BYTES + SEGMENT_HEADER_BYTES + 16 + TRAIT_BYTES;

/** Errors that a well-formed write may meet, beside those that are retryable. */
const EXPECTED_REASONS = ['SEQUENCE_GAP', 'SEQUENCE_FORGOTTEN', 'RECORD_TOO_LARGE'];

interface Writer {
  readonly name: string;
  readonly acks: Acks;
  readonly producer: Producer;
}

export class WriteWorkload {
  /** With acks 1 or -1. */
  acknowledgedCount = 0;
  private readonly writers: Writer[];
  private readonly unsettled = new Set<Promise<unknown>>();
  private recentRequests = [];

  constructor(
    private readonly parts: WorkloadParts,
    private readonly topics: TopicWorkload,
    clients: readonly Client[],
  ) {
    const { cluster, random } = parts;

    this.writers = ([-1, -1, 1, 0] as const).map((acks, position) => ({
      name: `producer-${position}`,
      acks,
      producer: random.pick(clients).producer({ acks, timeoutMs: random.pick([1500, 8000, 20_000]) }),
    }));

    for (const { link } of cluster.machines.values()) {
      link.onStreamed = (request) => {
        if ('batches' in request && request.batches.every(({ topic }) => topic !== FEATURE_TOPIC)) {
          this.recentRequests = [...this.recentRequests.slice(1 - REMEMBERED_REQUESTS), request];
        }
      };
    }
  }

  /** Resolves once every write has ended. */
  async run(isOver: () => boolean): Promise<void> {
    while (!isOver()) {
      this.burst();
      await this.parts.cluster.sleep(this.parts.random.below(LONGEST_REST_MS));
    }

    while (this.unsettled.size > 0) {
      await Promise.all(this.unsettled);
    }

    await Promise.all(this.writers.map(({ producer }) => producer.close()));
  }

  burst(): void {
    const { random } = this.parts;
    const topic = this.topics.pick();
    const work = random.oneIn(5) ? this.publish(topic) : this.produce(random.pick(this.writers), topic);

    this.unsettled.add(work);
    void work.then(() => this.unsettled.delete(work));
  }

  /** Resolves with whether the write was acknowledged. */
  async sendOne(
    { name, acks, producer }: Writer,
    topic: SimTopic,
    partition: number | undefined,
    length?: number,
  ): Promise<boolean> {
    const send = this.begin(topic, name, acks, length);
    const { key } = recordFor(send.value);

    if (partition === undefined && key) {
      send.placed = { key, partition: partitionForKey(key, topic.partitionCount) };
    }

    await producer.send(topic.name, recordFor(send.value), { partition }).then(
      (result) => this.acknowledge(topic, send, result),
      (error) => this.refuse(topic, send, error),
    );

    return send.ending === 'acknowledged';
  }

  /** Kafka's answers claim nothing, so they are held to what the topic's settings promise. */
  booksForKafka(topic: SimTopic, partition: number): Bookkeeper {
    return {
      begin: (producer, acks) => this.begin(topic, producer, acks, 0, KAFKA_FRAMING_BYTES),
      acknowledged: (send, offset) => {
        const isOn = (setting): boolean => send.sentMs > topic.onSinceMs[setting];
        const holders = send.acks === 1 ? 'leader' : isOn('syncReplication') ? 'all' : 'majority';

        this.acknowledge(topic, send, {
          partition,
          offset,
          durability: { holders, flushed: isOn('syncFlush') },
        });
      },
    };
  }

  /** Delivers requests again, as a proxy might. Only those whose records are safe: a lost one may be written anew. */
  repeatRequests(node: number): number {
    const { cluster, history, damage, trace } = this.parts;
    const isSafe = ({ acks, claim, topic }: Send): boolean =>
      acks === -1 && claim?.flushed && !damage.hasLoss(topic);
    const requests = this.recentRequests.filter(({ batches }) =>
      batches.every(({ batch }) => valuesIn(batch).every((value) => isSafe(history.sends.get(value)))),
    );
    const channel = cluster.openChannel(cluster.machine(node).address);
    const stream = channel.duplex(methods.produce, new AbortController().signal);

    async function drain(): Promise<void> {
      for await (const { results } of stream.responses) {
        results.forEach(({ result }) =>
          trace.count(`branch: a repeated request is answered with ${result.case}`),
        );
      }
    }

    requests.forEach((request) => void stream.send(request));
    stream.end();
    drain()
      .catch((error) => trace.countError('repeat', error))
      .finally(() => channel.close());

    return requests.length;
  }

  /** Several batches a moment apart, so that more than one is in flight. */
  private async produce(writer: Writer, topic: SimTopic): Promise<void> {
    const { cluster, random } = this.parts;
    const partition = random.oneIn(4) ? undefined : random.below(topic.partitionCount);
    const sends: Promise<boolean>[] = [];

    for (let batches = random.between(1, 3); batches > 0; batches -= 1) {
      for (let records = random.between(1, 9); records > 0; records -= 1) {
        sends.push(this.sendOne(writer, topic, partition));
      }

      await cluster.sleep(random.below(12) / 4);
    }

    await Promise.all(sends);
  }

  /** Calls are not ordered among themselves, so each is a producer of its own. */
  private async publish(topic: SimTopic): Promise<void> {
    const { cluster, random, history } = this.parts;
    const acks = random.pick([-1, -1, 1, 0] as const);
    const producer = `publish-${history.sends.size}`;
    const partition = random.below(topic.partitionCount);
    const sends = Array.from({ length: random.between(1, 9) }, () => this.begin(topic, producer, acks));
    const records = sends.map(({ value }) => {
      const { key, tags } = recordFor(value);

      return toBinary(
        RecordSchema,
        create(RecordSchema, { key: key && Buffer.from(key), value: Buffer.from(value), tags }),
      );
    });
    const request = create(RawPublishRequestSchema, { topic: topic.name, acks, partition, records });
    const channel = cluster.openChannel(cluster.machine(random.pick(cluster.ids)).address);
    const response = await channel
      .unary(methods.publish, request, { signal: undefined, timeoutMs: random.pick([1000, 10_000]) })
      .catch((error) => sends.forEach((send) => this.refuse(topic, send, error)));

    channel.close();

    for (const [position, send] of response ? sends.entries() : []) {
      const result = response.results[position]?.result;

      if (acks === 0) {
        this.acknowledge(topic, send, {
          partition,
          offset: -1,
          durability: { holders: 'none', flushed: false },
        });
      } else if (result.case === 'error') {
        this.refuse(topic, send, errorFromWire(result.value));
      } else {
        const { offset, durability } = result.value;
        const claim = { holders: Holders[durability.holders].toLowerCase(), flushed: durability.flushed };

        this.acknowledge(topic, send, { partition, offset: Number(offset), durability: claim });
      }
    }
  }

  /** Nearly all are as short as can be. A few span sectors, or pass a topic's limit. */
  private drawLength(): number {
    const { random } = this.parts;

    return random.oneIn(150) ? random.between(KIB / 2, 1.5 * KIB) : 0;
  }

  private begin(
    topic: SimTopic,
    producer: string,
    acks: Acks,
    length = this.drawLength(),
    moreBytes = 0,
  ): Send {
    const { history } = this.parts;
    const value = `v${history.sends.size}`.padEnd(length, '.');

    return history.send({
      topic: topic.name,
      producer,
      value,
      acks,
      storedBytes: value.length + FRAMING_BYTES + moreBytes,
    });
  }

  private acknowledge(topic: SimTopic, send: Send, acknowledgement: Acknowledgement): void {
    const { history, ledger, damage, trace } = this.parts;
    const { partition, offset, durability } = acknowledgement;
    const folder = folderOf(topic.id, partition);

    history.acknowledged(send, acknowledgement);
    trace.count(
      `write: ${durability.holders}${durability.flushed ? ', flushed' : ''}`,
      `v${send.order} ${topic.name} ${partition} ${offset}`,
    );

    if (send.acks !== 0) {
      const watched = damage.watch.in(folder);
      const awaited = durability.holders === 'all' ? watched.placement.replicas : [];

      this.acknowledgedCount += 1;
      this.checkClaim(topic, send);
      history.observedDurability(send, {
        replicas: watched.fewestVotersSince(send.sentMs),
        skippers: awaited.filter((node) => ledger.hasSkipped(node, folder, offset, send.value)).length,
        ...ledger.holdersOf(folder, offset, send.value),
      });
    }
  }

  /** A send that overlaps an alter may be written under either setting. */
  private checkClaim({ name, onSinceMs }: SimTopic, { order, acks, sentMs, claim }: Send): void {
    const { trace } = this.parts;

    if (sentMs > onSinceMs.syncFlush && !claim.flushed) {
      trace.fail(`${name} has sync flush, but v${order} was acknowledged as not flushed.`);
    }

    if (sentMs > onSinceMs.syncReplication && acks === -1 && claim.holders !== 'all') {
      trace.fail(`${name} has sync replication, but v${order} was acknowledged by ${claim.holders}.`);
    }
  }

  private refuse(topic: SimTopic, send: Send, thrown: unknown): void {
    const { history, damage, trace } = this.parts;
    const { reason, retryable, outcome, message } = trace.countError('write', thrown);

    history.failed(send, outcome);
    trace.count(`write: ${outcome}`, `v${send.order} ${topic.name}`);

    if (
      !retryable &&
      !EXPECTED_REASONS.includes(reason) &&
      !(reason === 'DATA_DAMAGED' && damage.hasHarmedOnlyReplica(topic.name, send.sentMs)) &&
      !(topic.isDeleted && reason === 'TOPIC_NOT_FOUND')
    ) {
      trace.fail(`A write to ${topic.name} failed with ${reason}: ${message}`);
    }
  }
}
