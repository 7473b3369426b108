// The work of one Fetch: reads its partitions within the client's limits and the node's, and waits while there is too little.

import { refuse } from '../access/permit.js';
import type { NodeId } from '../base/ids.js';
import type { ReadClaim } from '../base/read-budget.js';
import { MIB, MINUTE_MS } from '../base/units.js';
import { onAbort, throwIfAborted } from '../base/wait.js';
import type { Replica } from '../partition/replica.js';
import { Encoding } from '../record/encoding.js';
import { endOffsetOf, type Entry } from '../storage/entry.js';
import type { Context, Parts } from './api.js';
import { Failure } from './errors.js';
import { countFrom, type FetchedBatch, markerOf, placed } from './fetched-batch.js';
import { endFor } from './isolation.js';
import { servesReads } from './read-replicas.js';

const MAX_RESPONSE_BYTES = 8 * MIB;
const MAX_WAIT_MS = MINUTE_MS;

export interface FetchLimits {
  readonly maxWaitMs: number;
  readonly minBytes: number;
  readonly maxBytes: number;
  readonly rackId: string;
}

/** One partition of a fetch. */
export class FetchedPartition {
  batches: FetchedBatch[] = [];
  bytes = 0;
  recordCount = 0;
  nextOffset: number;

  constructor(
    public source: Replica | Failure,
    readonly fetchOffset: number,
    readonly maxBytes: number,
    readonly isCommittedOnly: boolean,

    /** Where the consumer is sent instead. It gets no records here. */
    readonly redirect: NodeId | undefined,
  ) {
    this.nextOffset = fetchOffset;
  }

  /** A consumer may stand within an open transaction, and then waits as one at its beginning does. */
  get hasNews(): boolean {
    const { source, nextOffset } = this;

    return (
      source instanceof Failure ||
      nextOffset < endFor(source.reader, this.isCommittedOnly) ||
      nextOffset > source.reader.highWatermark
    );
  }

  clear(): void {
    this.batches = [];
    this.bytes = 0;
    this.recordCount = 0;
    this.nextOffset = this.fetchOffset;
  }
}

export class Fetching {
  private claim: ReadClaim | undefined;
  private bytes = 0;

  constructor(
    private readonly parts: Pick<Parts, 'clock' | 'readBudget' | 'meters' | 'writes'>,
    private readonly context: Context,
    private readonly partitions: readonly FetchedPartition[],
    private readonly limits: FetchLimits,
  ) {
    context.onSent(() => this.claim?.release());
  }

  async run(): Promise<void> {
    const { clock } = this.parts;
    const { partitions, limits } = this;
    const deadlineMs = clock.monotonicMs() + Math.min(limits.maxWaitMs, MAX_WAIT_MS);

    for (;;) {
      let isFull = false;

      for (const partition of partitions) {
        if (partition.hasNews && partition.redirect === undefined) {
          isFull = (await this.read(partition)) || isFull;
        }
      }

      const leftMs = deadlineMs - clock.monotonicMs();
      const mustGoElsewhere = partitions.some(
        ({ source, redirect }) => source instanceof Failure || redirect,
      );
      const admitted = this.claim?.admit(this.bytes, this.context.client.signal);

      if (admitted !== undefined) {
        partitions.forEach((partition) => partition.clear());
        this.bytes = 0;
        await admitted;
      } else if (
        isFull ||
        mustGoElsewhere ||
        this.bytes >= limits.minBytes ||
        leftMs <= 0 ||
        partitions.length === 0
      ) {
        return this.finish();
      } else if (!partitions.some(({ hasNews }) => hasNews)) {
        await this.awaitNews(leftMs);
      }
    }
  }

  /** Resolves with whether a limit has kept something back. */
  private async read(partition: FetchedPartition): Promise<boolean> {
    const { source: replica, nextOffset: offset, isCommittedOnly } = partition;
    const { signal } = this.context.client;

    if (replica instanceof Failure) {
      return false;
    }

    this.claim ??= this.parts.readBudget.claim(
      this.context.caller.account.readRate.fit(
        Math.min(Math.max(this.limits.maxBytes, 1), MAX_RESPONSE_BYTES),
      ),
    );

    const roomOf = (): number =>
      Math.min(partition.maxBytes - partition.bytes, (this.claim?.maxBytes ?? 0) - this.bytes);

    try {
      if (offset < replica.reader.leastOffset || offset > replica.reader.highWatermark) {
        await replica.reader.seek({ at: 'offset', offset }, signal);
      }

      if (roomOf() <= 0 && this.bytes > 0) {
        return true;
      }

      const entries = await replica.reader.readStored(
        { offset, maxBytes: Math.max(roomOf(), 1), skipExpired: false, isCommittedOnly },
        signal,
      );
      const tags = this.tagsFor(replica);

      for (const entry of entries) {
        const marker = markerOf(entry);
        const isAsStored = tags.length === 0 && entry.encoding === Encoding.kafka;
        const bytes = marker ?? (isAsStored ? entry.payload : await this.convert(replica, entry, tags));

        // The first batch goes whatever its size, or a client with too low a limit could never get past it.
        if (bytes.length > roomOf() && this.bytes > 0) {
          return true;
        }

        const batch = placed(bytes, entry);

        partition.batches.push(batch);
        partition.recordCount += marker === undefined ? countFrom(batch, offset) : 0;
        partition.nextOffset = endOffsetOf(entry) ?? offset;
        partition.bytes += bytes.length;
        this.bytes += bytes.length;
      }
    } catch (error) {
      throwIfAborted(signal);
      this.context.caller.noteFailure(error);
      this.fail(partition, Failure.of(error));
    }

    return false;
  }

  private async convert({ reader }: Replica, entry: Entry, tags: readonly string[]): Promise<Uint8Array> {
    return this.parts.writes.turns.run(() => reader.kafkaOf(entry, tags));
  }

  /** Those of which a record must have one, or none if the client may read all. The grant may have gone during a wait. */
  private tagsFor(replica: Replica): readonly string[] {
    const { permit } = this.context.caller;
    const { name } = replica.topic();

    refuse(permit.whyNot('subscribe', name));

    return permit.rightsOn(name).subscribeTags;
  }

  private fail(partition: FetchedPartition, failure: Failure): void {
    this.bytes -= partition.bytes;
    partition.clear();
    partition.source = failure;
  }

  /** A fetch that has nothing holds no memory meanwhile. */
  private async awaitNews(maxWaitMs: number): Promise<void> {
    const { signal } = this.context.client;
    const stops: (() => void)[] = [];

    if (this.bytes === 0) {
      this.claim?.release();
      this.claim = undefined;
    }

    this.claim?.resize(this.bytes);

    await new Promise<void>((resolve) => {
      const timer = this.parts.clock.after(Math.ceil(maxWaitMs), resolve);
      const wake = (): void => resolve();

      stops.push(() => timer.cancel(), onAbort(signal, wake));

      for (const { source, nextOffset, isCommittedOnly } of this.partitions) {
        if (!(source instanceof Failure)) {
          stops.push(source.reader.tail.listen(nextOffset, wake, isCommittedOnly));
        }
      }
    });

    stops.forEach((stop) => stop());
    throwIfAborted(signal);

    for (const partition of this.partitions) {
      if (!(partition.source instanceof Failure) && !servesReads(partition.source, this.limits.rackId)) {
        this.fail(partition, new Failure('NOT_LEADER_OR_FOLLOWER'));
      }
    }
  }

  private finish(): void {
    this.claim?.resize(this.bytes);

    for (const { source, recordCount, bytes } of this.partitions) {
      if (!(source instanceof Failure) && bytes > 0) {
        this.parts.meters.noteOut(source.topic().name, undefined, recordCount, bytes);
      }
    }
  }
}
