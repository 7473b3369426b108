// A steady, light load from the SDK's producers and readers, all of it recorded in a history.

import { setTimeout as pause } from 'node:timers/promises';
import { type Client, type Producer, type ReadOptions, TowpathError } from '../../src/client/index.js';
import type { History } from '../checker/history.js';
import type { ProcessCluster } from '../e2e/process-cluster.js';
import { recordFor, TRAIT_BYTES } from '../groups/traits.js';
import type { FakeRandom } from '../sim/fake-random.js';
import { Tally } from './tally.js';
import { type ChaosTopic, type Lane, REPLICAS, TOPICS } from './topics.js';

const SEND_INTERVAL_MS = 60;
const MAX_PENDING_SENDS = 2000;
const PROBE_INTERVAL_MS = 300;
const PROBE_LIMIT_MS = 4000;

/** An entry's header and a batch's framing, with a share of segment headers and of entries without records. */
export const RECORD_OVERHEAD_BYTES = 128 + TRAIT_BYTES;

function hasExpired({ settings }: Lane, { reason }: TowpathError): boolean {
  return reason === 'OFFSET_OUT_OF_RANGE' && settings.retentionBytes !== undefined;
}

/** A batch of unknown fate behind one that was given up cannot be sent again, and ends with a gap. */
export function comesOfFaults({ retryable, reason, outcome }: TowpathError): boolean {
  return retryable || (reason === 'SEQUENCE_GAP' && outcome === 'unknown');
}

export class Workload {
  readonly lanes: Lane[] = [];
  readonly errors = new Tally();

  /** Errors that no fault of the run gives a reason for. */
  readonly surprises: string[] = [];
  private readonly writing = new AbortController();
  private readonly reading = new AbortController();
  private readonly writers: Promise<void>[] = [];
  private readonly readers: Promise<void>[] = [];
  private readonly localClients = new Map<number, Client>();

  constructor(
    private readonly cluster: ProcessCluster,
    private readonly history: History,
    private readonly random: FakeRandom,
  ) {}

  async start(): Promise<void> {
    const client = await this.cluster.connect();

    for (const topic of TOPICS) {
      const lanes = await this.createTopic(client, topic);

      this.lanes.push(...lanes);
      this.readers.push(...lanes.map((lane) => this.follow(client, lane)));

      for (const [position, options] of topic.producers.entries()) {
        const name = `${topic.settings.name}-${position}`;

        this.writers.push(this.write(client.producer(options), name, options.acks, lanes));
      }
    }

    for (const node of this.cluster.ids) {
      this.localClients.set(node, await this.cluster.connect([node]));
      this.readers.push(this.probe(node));
    }
  }

  /** Resolves once every send has ended. */
  async stopWriting(): Promise<void> {
    this.writing.abort();
    await Promise.all(this.writers);
  }

  async stopReading(): Promise<void> {
    this.reading.abort();
    await Promise.all(this.readers);
  }

  abandon(): void {
    this.writing.abort();
    this.reading.abort();
  }

  /** Reads each partition from its start to its end. */
  async readAllThrough(node: number): Promise<void> {
    for (const lane of this.lanes) {
      await this.readThrough(node, lane, { from: 'start' }).catch((error) => {
        // Retention may overtake a read, and that is the only excuse.
        if (!hasExpired(lane, TowpathError.from(error))) {
          throw error;
        }
      });
    }
  }

  private readThrough(node: number, lane: Lane, options: ReadOptions): Promise<void> {
    const client = this.localClients.get(node) as Client;

    return this.read(client, `through-${node}`, lane, { ...options, local: true, stopAtEnd: true });
  }

  private async createTopic(client: Client, { settings }: ChaosTopic): Promise<Lane[]> {
    const { name: topic, partitions, retentionBytes } = settings;
    const { id } = await client.admin.createTopic({ ...settings, replicas: REPLICAS });

    this.history.topic(topic, { replicas: REPLICAS, retention: { bytes: retentionBytes ?? undefined } });

    return Array.from({ length: partitions }, (_, partition) => ({
      topic,
      partition,
      settings,
      folder: `partitions/${id}-${partition}`,
      promises: [],
      followedOffset: 0,
    }));
  }

  private async write(producer: Producer, name: string, acks: -1 | 0 | 1, lanes: Lane[]): Promise<void> {
    const random = this.random.fork();
    const pending = new Set<Promise<void>>();

    for (let turn = 0; !this.writing.signal.aborted; turn += 1) {
      const lane = lanes[turn % lanes.length];
      const count = pending.size < MAX_PENDING_SENDS ? random.between(1, 4) : 0;

      for (let position = 0; position < count; position += 1) {
        const value = `${name}.${turn}.${position}`.padEnd(random.between(20, 120), '_');
        const sending = this.send(producer, lane, { producer: name, acks, value });

        pending.add(sending);
        void sending.then(() => pending.delete(sending));
      }

      await pause(SEND_INTERVAL_MS);
    }

    await Promise.all(pending);
    await producer.close().catch((error) => this.noteError('close', lanes[0], error));
  }

  private async send(
    producer: Producer,
    lane: Lane,
    facts: { producer: string; acks: -1 | 0 | 1; value: string },
  ): Promise<void> {
    const { topic, partition } = lane;
    const { value, acks } = facts;
    const send = this.history.send({ ...facts, topic, storedBytes: value.length + RECORD_OVERHEAD_BYTES });

    try {
      this.history.acknowledged(send, await producer.send(topic, recordFor(value), { partition }));

      if (acks === -1) {
        lane.promises.push(send);
      }
    } catch (error) {
      this.history.failed(send, TowpathError.from(error).outcome);
      this.noteError('send', lane, error);
    }
  }

  /** Reads all of a partition as it grows. */
  private async follow(client: Client, lane: Lane): Promise<void> {
    const { signal } = this.reading;
    let hasFallenOff = false;

    while (!signal.aborted) {
      const from = hasFallenOff ? 'start' : lane.followedOffset;

      try {
        await this.read(client, 'follower', lane, { from, signal }, (offset) => {
          lane.followedOffset = offset + 1;
        });
      } catch (error) {
        if (!signal.aborted) {
          hasFallenOff = hasExpired(lane, this.noteError('read', lane, error));
          await pause(PROBE_INTERVAL_MS);
        }
      }
    }
  }

  /** Keeps asking one node for the newest records, which a deposed leader would be tempted to answer by itself. */
  private async probe(node: number): Promise<void> {
    const random = this.random.fork();

    while (!this.reading.signal.aborted) {
      const lane = random.pick(this.lanes);
      const from = lane.promises.at(-random.between(1, 30))?.offset ?? 'start';
      const signal = AbortSignal.timeout(PROBE_LIMIT_MS);

      await this.readThrough(node, lane, { from, signal }).catch(
        (error) => signal.aborted || this.noteError('read', lane, error),
      );
      await pause(PROBE_INTERVAL_MS);
    }
  }

  private async read(
    client: Client,
    reader: string,
    { topic, partition }: Lane,
    options: ReadOptions,
    onDelivery?: (offset: number) => void,
  ): Promise<void> {
    const { history } = this;
    const session = history.openRead({ topic, partition, reader, from: options.from as 'start' | number });
    const onStale = (): void => history.markedStale(session);

    for await (const { offset, value } of client.read(topic, { ...options, partition, onStale })) {
      history.delivered(session, offset, String(value));
      onDelivery?.(offset);
    }

    if (options.stopAtEnd) {
      history.reachedEnd(session);
    }
  }

  private noteError(action: string, lane: Lane, thrown: unknown): TowpathError {
    const error = TowpathError.from(thrown);
    const { reason, outcome, message } = error;

    this.errors.add(`${action}: ${reason}${action === 'send' ? `, ${outcome}` : ''}`);

    if (!comesOfFaults(error) && !hasExpired(lane, error)) {
      this.surprises.push(
        `${new Date().toISOString()} A ${action} on ${lane.topic}/${lane.partition} failed with ${reason}: ${message}`,
      );
    }

    return error;
  }
}
