// The Read call: streams each partition in its scope, and says which are stale.

import { create } from '@bufbuild/protobuf';
import { Deferred } from '../../base/deferred.js';
import { ReadAccount, type ReadBudget, type ReadClaim } from '../../base/read-budget.js';
import { Limiter } from '../../base/scheduling.js';
import { KIB } from '../../base/units.js';
import { throwIfAborted } from '../../base/wait.js';
import type { RawReadResponse } from '../../gen/towpath/internal/v1/raw_pb.js';
import {
  type OpenedPartition,
  OpenedPartitionSchema,
  PassedRecordsSchema,
  type Position,
  type ReadRequest,
} from '../../gen/towpath/v1/broker_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { startFromWire } from '../../partition/read-codec.js';
import type { Page } from '../../partition/page.js';
import { bytesOfBatches, weightOfBatches } from '../../record/select.js';
import type { Sink } from './call.js';
import type { Caller } from '../gate.js';
import type { Meters } from '../monitor/meters.js';
import type { Target } from '../target.js';
import type { Cursor } from '../read/cursor.js';
import type { ReadPath } from '../read/read-path.js';
import { MAX_RESPONSE_RECORDS } from './fetch.js';
import { ReadScope } from './read-scope.js';
import { TagFilter, unfiltered } from './tag-filter.js';

const RESPONSE_BYTES = 512 * KIB;

/** However many partitions a stream has, it holds at most this many responses in memory. */
const RESPONSES_IN_HAND = 4;

type ResponseFields = Partial<Omit<RawReadResponse, '$typeName' | 'stale'>>;

export interface ReadParts {
  readonly reads: ReadPath;
  readonly metadata: Metadata;
  readonly meters: Meters;
  readonly readBudget: ReadBudget;
}

export class ReadSession {
  private readonly turns = new Limiter(RESPONSES_IN_HAND);
  private readonly account: ReadAccount;
  private readonly staleCursors = new Set<Cursor>();
  private filter: TagFilter | undefined;

  /** What the last response said. */
  private isStale = false;

  /** The signal must be aborted once `run` has ended, to stop the partitions that have not. */
  constructor(
    private readonly parts: ReadParts,
    private readonly caller: Caller,
    private readonly request: ReadRequest,
    private readonly responses: Sink<RawReadResponse>,
    private readonly signal: AbortSignal,
  ) {
    this.account = new ReadAccount(parts.readBudget);
  }

  async run(): Promise<void> {
    const { stopAtEnd, resume, from, tags } = this.request;

    this.filter = TagFilter.of(tags);

    const scope = await ReadScope.open(this.parts.metadata, this.caller, this.request, this.signal);
    const { added, deletedTopicIds } = scope.takeChange();
    const targets = resume && stopAtEnd ? added.filter(({ group }) => scope.cursors.has(group)) : added;
    const cursors = await this.open(scope, targets, resume ? undefined : from);

    await this.announce(scope, cursors, deletedTopicIds);

    if (stopAtEnd) {
      await Promise.all(cursors.map((cursor) => this.stream(scope, cursor)));
    } else {
      await this.follow(scope, cursors);
    }
  }

  /** Streams the given partitions, and those that come into the scope from their start. It ends only by failing. */
  private follow(scope: ReadScope, first: readonly Cursor[]): Promise<void> {
    const failed = new Deferred();
    const fail = (error: unknown): void => failed.reject(error);
    const start = (cursor: Cursor): void => void this.stream(scope, cursor).catch(fail);

    const followScope = async (): Promise<void> => {
      for (;;) {
        await scope.untilChanged(this.signal);

        const { added, deletedTopicIds } = scope.takeChange();
        const cursors = await this.open(scope, added, undefined);

        if (cursors.length > 0 || deletedTopicIds.length > 0 || this.hasFreshnessChanged(scope)) {
          await this.announce(scope, cursors, deletedTopicIds);
        }

        cursors.forEach(start);
      }
    };

    first.forEach(start);
    followScope().catch(fail);

    return failed.promise;
  }

  private async open(
    scope: ReadScope,
    targets: readonly Target[],
    from: Position | undefined,
  ): Promise<Cursor[]> {
    const openOne = async (target: Target): Promise<Cursor> => {
      const own = scope.cursors.get(target.group);
      const cursor = await this.parts.reads.open(target, startFromWire(own?.from ?? from), this.signal);

      cursor.stopOffset = this.request.stopAtEnd
        ? Math.min(Number(own?.endOffset ?? cursor.endOffset), Number.MAX_SAFE_INTEGER)
        : undefined;

      return cursor;
    };
    const cursors = await Promise.all(targets.map((target) => unlessDropped(scope, target, openOne(target))));

    return cursors.filter((cursor) => cursor !== undefined);
  }

  private async stream(scope: ReadScope, cursor: Cursor): Promise<void> {
    const { target } = cursor;

    await unlessDropped(scope, target, this.sendRecords(scope, cursor));

    if (scope.hasDropped(target) && this.staleCursors.delete(cursor) && this.hasFreshnessChanged(scope)) {
      await this.send(scope, {});
    }
  }

  private async sendRecords(scope: ReadScope, cursor: Cursor): Promise<void> {
    while (!cursor.isDone && !scope.hasDropped(cursor.target)) {
      throwIfAborted(this.signal);

      if (cursor.isAtEnd) {
        await cursor.wait(Infinity);
      }

      await this.turns.run(async () => {
        const { readRate } = this.caller.account;

        await readRate.whenPaid(this.signal);

        const claim = await this.account.claim(readRate.fit(RESPONSE_BYTES), this.signal);

        try {
          await this.sendNext(scope, cursor, claim);
        } finally {
          claim.release();
        }
      });
    }
  }

  private async sendNext(scope: ReadScope, cursor: Cursor, claim: ReadClaim): Promise<void> {
    const limits = { maxBytes: claim.maxBytes, maxRecords: MAX_RESPONSE_RECORDS, maxWaitMs: 0 };
    const rewind = cursor.mark();
    const { offset } = cursor;
    const page = cursor.isAtEnd ? undefined : await cursor.pull(limits);

    // Batches name their topic, and another may have been opened under that name by now.
    if (scope.hasDropped(cursor.target)) {
      return;
    }

    const room = claim.admit(bytesOfBatches(page?.batches ?? []), this.signal);

    // The waits are returned, not awaited, so that the records are not kept here meanwhile.
    if (room !== undefined) {
      rewind();

      return room.then(() => this.sendNext(scope, cursor, claim));
    }

    claim.resize(weightOfBatches(page?.batches ?? []));
    this.noteFreshness(cursor);

    if (page !== undefined && page.batches.length > 0) {
      const opened = extendStop(cursor, page) ? [openedOf(cursor, offset)] : [];

      return this.send(scope, { ...this.select(cursor.target, page), opened });
    }

    return this.hasFreshnessChanged(scope) ? this.send(scope, {}) : undefined;
  }

  private select({ topic, partition }: Target, page: Page): ResponseFields {
    const { batches, nextOffset, previousTerm, endsUnseen } = this.filter?.apply(page) ?? unfiltered(page);
    const passed = { topicId: topic.id, partition, nextOffset, previousTerm };

    return { batches, passed: endsUnseen ? [create(PassedRecordsSchema, passed)] : [] };
  }

  private noteFreshness(cursor: Cursor): void {
    if (cursor.isStale) {
      this.staleCursors.add(cursor);
    } else {
      this.staleCursors.delete(cursor);
    }
  }

  private hasFreshnessChanged(scope: ReadScope): boolean {
    return this.isStale !== (scope.isStale || this.staleCursors.size > 0);
  }

  private announce(scope: ReadScope, cursors: readonly Cursor[], deletedTopicIds: number[]): Promise<void> {
    cursors.forEach((cursor) => this.noteFreshness(cursor));

    return this.send(scope, {
      deletedTopicIds,
      deletionCount: scope.deletionCount,
      opened: cursors.map((cursor) => openedOf(cursor, cursor.offset)),
    });
  }

  private send(scope: ReadScope, fields: ResponseFields): Promise<void> {
    const { batches = [], opened = [], passed = [], deletedTopicIds = [], deletionCount = 0 } = fields;

    this.caller.verify();
    this.isStale = scope.isStale || this.staleCursors.size > 0;
    this.parts.meters.noteSent(batches);
    this.caller.account.readRate.charge(bytesOfBatches(batches));

    return this.responses.send({
      $typeName: 'towpath.internal.v1.RawReadResponse',
      stale: this.isStale,
      batches,
      opened,
      passed,
      deletedTopicIds,
      deletionCount,
    });
  }
}

function openedOf(
  { target, endOffset, stopOffset = endOffset, isStale }: Cursor,
  startOffset: number,
): OpenedPartition {
  return create(OpenedPartitionSchema, {
    topic: target.topic.name,
    topicId: target.topic.id,
    partition: target.partition,
    startOffset: BigInt(startOffset),
    endOffset: BigInt(stopOffset),
    stale: isStale,
  });
}

/** Compaction may have dropped a key's value in favour of one past the stop, and the read would then meet neither. */
function extendStop(cursor: Cursor, { compactedOffset }: Page): boolean {
  const isOvertaken = compactedOffset > (cursor.stopOffset ?? Infinity);

  if (isOvertaken) {
    cursor.stopOffset = compactedOffset;
  }

  return isOvertaken;
}

/** Work on a topic that has dropped out of the read may fail in any way. */
async function unlessDropped<T>(scope: ReadScope, target: Target, work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (!scope.hasDropped(target)) {
      throw error;
    }

    return undefined;
  }
}
