// The ListMessages call: merges a topic's partitions, newest first. A page token is how far each has come.

import { create } from '@bufbuild/protobuf';
import type { ReadBudget } from '../../base/read-budget.js';
import { Limiter } from '../../base/scheduling.js';
import { KIB, MIB } from '../../base/units.js';
import { onAbort, throwIfAborted } from '../../base/wait.js';
import {
  type ListMessagesRequest,
  type ListMessagesResponse,
  ListMessagesResponseSchema,
} from '../../gen/towpath/v1/browse_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { keyOf } from '../../record/scan.js';
import { badPageToken, pageSizeOf } from '../admin/paging.js';
import type { Context } from './handler.js';
import { type Target, targetOf, targetsOf } from '../target.js';
import { BackwardReader, type ReadingPlan } from './backward-reader.js';
import type { ReadPath } from '../read/read-path.js';
import { TagFilter } from './tag-filter.js';

/** What one call looks at, beyond the first stretch of each partition. */
const MAX_SCAN_RECORDS = 200_000;

/** And in bytes, so many times its claim, since small stretches cost more for each byte. */
const SCAN_FACTOR = 8;

/** The partitions' stretches share this, and the page takes no more. */
const LISTING_BYTES = 8 * MIB;
const PARTITIONS_AT_ONCE = 8;

function endsOf(pageToken: string): number[] | undefined {
  if (!/^(\d{1,15}(\.\d{1,15})*)?$/.test(pageToken)) {
    throw badPageToken(pageToken);
  }

  return pageToken === '' ? undefined : pageToken.split('.').map(Number);
}

function planOf(request: ListMessagesRequest, partitionCount: number, maxBytes: number): ReadingPlan {
  const { key } = request;
  const filter = TagFilter.of(request.tags);
  const hasKey = (own: Uint8Array | undefined): boolean =>
    key === undefined || (own !== undefined && Buffer.compare(own, key) === 0);

  return {
    matches: (record) => (key === undefined || hasKey(keyOf(record))) && (filter?.passes(record) ?? true),
    firstRecords: Math.ceil(pageSizeOf(request) / partitionCount) + 1,
    maxBytes: Math.min(Math.max(Math.floor(maxBytes / partitionCount), 8 * KIB), MIB),
  };
}

class Listing {
  readonly response = create(ListMessagesResponseSchema);
  private readers: BackwardReader[] = [];

  /** About what the messages of the page take. */
  pageBytes = 0;

  constructor(
    private readonly reads: ReadPath,
    private readonly request: ListMessagesRequest,
    private readonly maxBytes: number,
    private readonly signal: AbortSignal,
  ) {}

  async open(targets: readonly Target[]): Promise<void> {
    const plan = planOf(this.request, targets.length, this.maxBytes);
    const ends = endsOf(this.request.pageToken);
    const turns = new Limiter(PARTITIONS_AT_ONCE);
    const readers = targets.map((target, place) =>
      turns.run(() =>
        // A partition that was added since the first page has only newer messages.
        this.openOne(target, plan, ends && (ends[place] ?? 0)).catch(() => {
          throwIfAborted(this.signal);
          this.response.missingPartitions.push(target.partition);

          return new BackwardReader(this.reads, target, plan, 0, 0);
        }),
      ),
    );

    this.readers = await Promise.all(readers);
    this.response.missingPartitions.sort((left, right) => left - right);
  }

  /** Every record is taken in its turn, wanted or not, so that a page which is cut short is still in order. */
  async merge(): Promise<void> {
    const { response, readers } = this;
    let bytesRead = 0;

    while (this.hasRoom && response.scanned < MAX_SCAN_RECORDS && bytesRead < SCAN_FACTOR * this.maxBytes) {
      const reader = readers.reduce((newest, other) => (timeOf(other) > timeOf(newest) ? other : newest));
      const timeMs = timeOf(reader);

      if (reader.next === undefined) {
        break;
      }

      // Records of one time go together, which spares most of the comparing.
      while (timeOf(reader) === timeMs && this.hasRoom) {
        response.messages.push(...(reader.next.describe ? [reader.next.describe()] : []));
        this.pageBytes += reader.next.listedBytes;
        response.scanned += 1;
        reader.take();
      }

      bytesRead -= reader.bytesRead;
      await reader.fill(this.signal);
      bytesRead += reader.bytesRead;
    }

    if (readers.some(({ isDone }) => !isDone)) {
      response.nextPageToken = readers.map(({ isDone, endOffset }) => (isDone ? 0 : endOffset)).join('.');
    }
  }

  private get hasRoom(): boolean {
    return this.response.messages.length < pageSizeOf(this.request) && this.pageBytes < this.maxBytes;
  }

  private async openOne(
    target: Target,
    plan: ReadingPlan,
    knownEnd: number | undefined,
  ): Promise<BackwardReader> {
    const { reads, signal } = this;

    if (knownEnd === 0) {
      return new BackwardReader(reads, target, plan, 0, 0);
    }

    const { offset, endOffset, isStale } = await reads.seek(target, { at: 'start' }, signal);
    const end = Math.min(knownEnd ?? (await this.firstEndOf(target)), endOffset);
    const reader = new BackwardReader(reads, target, plan, offset, end);

    this.response.stale ||= isStale;
    await reader.fill(signal);

    return reader;
  }

  private async firstEndOf(target: Target): Promise<number> {
    const { until } = this.request;

    if (until.case !== 'timeMs') {
      return Number(until.value ?? Infinity) + 1;
    }

    return (await this.reads.seek(target, { at: 'time', timeMs: Number(until.value) + 1 }, this.signal))
      .offset;
  }
}

function timeOf({ next }: BackwardReader): number {
  return next?.appendTimeMs ?? -Infinity;
}

export async function listMessages(
  metadata: Metadata,
  reads: ReadPath,
  readBudget: ReadBudget,
  request: ListMessagesRequest,
  { caller, signal, answered }: Context,
): Promise<ListMessagesResponse> {
  const { partition } = request;
  const { topic } = await metadata.topic(request.topic, signal, [partition ?? 0]);
  const claim = readBudget.claim(LISTING_BYTES);
  const listing = new Listing(reads, request, claim.maxBytes, signal);

  onAbort(answered, claim.release);
  await listing.open(partition === undefined ? targetsOf(topic) : [targetOf(topic, partition)]);
  await listing.merge();
  claim.resize(listing.pageBytes);
  caller.account.readRate.charge(listing.pageBytes);

  return listing.response;
}
