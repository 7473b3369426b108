// The term, vote and standing of every group on a node, in one small table, so that the votes of many groups
// share an fsync.
//
//   body = u64 each: generation, boot, 1 if the table is complete, row*
//   row  = group, term, voted for or 0, flags, commit hint, its term, floor's index, floor's term
//
// There are two copies, overwritten one after the other. A crash can tear only one, and since a vote counts only
// when both have it, damage to either loses nothing.

import { crc32 } from 'node:zlib';
import { assert } from '../base/assert.js';
import type { GroupId, NodeId } from '../base/ids.js';
import { EMPTY_LOG, furthestEnd, type LogEnd } from '../base/log-end.js';
import { Coalescer } from '../base/scheduling.js';
import type { Disk, File } from '../env/disk.js';
import { decodeBlock, encodeBlock, type Format, isDamage, NumberReader, NumberWriter } from './block.js';
import { readFile } from './files.js';

const FORMAT: Format = { name: 'vote table', magic: 'TWVT', version: 1 };
const COPIES = ['votes.a', 'votes.b'];
const HEAD_BYTES = 3 * 8;
const ROW_BYTES = 8 * 8;
const Flag = { suspect: 1, skipsFlush: 2, mayBeTorn: 4 };

export interface GroupVote {
  readonly term: number;
  readonly votedFor: NodeId | undefined;

  /** Set while the replica may have lost something: how far its log is known to have reached. */
  readonly floor: LogEnd | undefined;

  /** An entry that is known to be committed and flushed here. It lets a replica serve reads with no leader. */
  readonly commitHint: LogEnd;

  /** The replica acknowledges entries without an fsync, so a power cut would make it a suspect. */
  readonly skipsFlush: boolean;

  /** Writes may have been lost since the log was last opened, so garbage at its end need not be damage. */
  readonly mayBeTorn: boolean;
}

interface Table {
  generation: number;

  /** A digest of the boot id of the last run. 0 if there was none. */
  boot: number;
  isComplete: boolean;
  readonly votes: Map<GroupId, GroupVote>;
}

const NO_VOTE: GroupVote = {
  term: 0,
  votedFor: undefined,
  floor: undefined,
  commitHint: EMPTY_LOG,
  skipsFlush: false,
  mayBeTorn: false,
};

function digestOf(bootId: string | undefined): number {
  return bootId === undefined ? 0 : 1 + crc32(bootId);
}

/** Whether the machine may have lost power since the table was last opened. */
export function hasRebooted({ boot }: Pick<Table, 'boot'>, bootId: string | undefined): boolean {
  return bootId === undefined || digestOf(bootId) !== boot;
}

function encodeRow(group: GroupId, vote: GroupVote): number[] {
  const { term, votedFor = 0, commitHint, floor = EMPTY_LOG } = vote;
  const flags =
    (vote.floor ? Flag.suspect : 0) +
    (vote.skipsFlush ? Flag.skipsFlush : 0) +
    (vote.mayBeTorn ? Flag.mayBeTorn : 0);

  return [
    group,
    term,
    votedFor,
    flags,
    commitHint.lastIndex,
    commitHint.lastTerm,
    floor.lastIndex,
    floor.lastTerm,
  ];
}

function decodeRow(body: NumberReader): GroupVote {
  const term = body.next();
  const votedFor = body.next() || undefined;
  const flags = body.next();
  const commitHint = { lastIndex: body.next(), lastTerm: body.next() };
  const floor = { lastIndex: body.next(), lastTerm: body.next() };

  return {
    term,
    votedFor,
    commitHint,
    floor: flags & Flag.suspect ? floor : undefined,
    skipsFlush: (flags & Flag.skipsFlush) !== 0,
    mayBeTorn: (flags & Flag.mayBeTorn) !== 0,
  };
}

/** It runs for every few votes, over up to 10,000 rows, and so most of a large node's start could be spent here. */
function encodeTable({ generation, boot, isComplete, votes }: Table): Buffer {
  const body = Buffer.allocUnsafe(HEAD_BYTES + votes.size * ROW_BYTES);
  const writer = new NumberWriter(body);

  writer.write([generation, boot, Number(isComplete)]);
  votes.forEach((vote, group) => writer.write(encodeRow(group, vote)));
  assert(writer.isDone, 'the rows fill the table');

  return encodeBlock(FORMAT, body);
}

/** Nothing if the copy is damaged. */
export async function readVoteTable(disk: Disk, path: string): Promise<Table | undefined> {
  try {
    const body = new NumberReader(decodeBlock(FORMAT, await readFile(disk, path), path), path);
    const table: Table = {
      generation: body.next(),
      boot: body.next(),
      isComplete: body.next() === 1,
      votes: new Map(),
    };

    while (!body.isDone) {
      table.votes.set(body.next(), decodeRow(body));
    }

    return table;
  } catch (error) {
    if (isDamage(error)) {
      return undefined;
    }

    throw error;
  }
}

export class VoteStore {
  private readonly writer = new Coalescer(() => this.write());
  private isDirty = true;
  private failure: { error: unknown } | undefined;

  private constructor(
    private readonly table: Table,

    /** In the order of writing. The last is never the only sound one. */
    private readonly copies: readonly File[],
  ) {}

  /**
   * A boot id other than the last run's, or none, means that the machine may have lost power. Before this returns,
   * the replicas that could have lost something by that are durably marked as suspects.
   */
  static async open(disk: Disk, bootId: string | undefined): Promise<VoteStore> {
    const names = await disk.list('');
    const found = [];

    for (const path of COPIES) {
      found.push({ path, table: names.includes(path) ? await readVoteTable(disk, path) : undefined });
    }

    found.sort((left, right) => (left.table?.generation ?? -1) - (right.table?.generation ?? -1));

    const table = found.at(-1)?.table ?? { generation: 0, boot: 0, isComplete: false, votes: new Map() };
    const copies = await Promise.all(
      found.map(({ path }) => (names.includes(path) ? disk.open(path) : disk.create(path))),
    );
    const store = new VoteStore(table, copies);

    store.noteBoot(bootId);
    await store.flush();
    await disk.syncDirectory('');

    return store;
  }

  /** False if the table is new, or both copies were lost. The node may then have voted in terms that it forgot. */
  get isComplete(): boolean {
    return this.table.isComplete;
  }

  get groups(): GroupId[] {
    return [...this.table.votes.keys()];
  }

  has(group: GroupId): boolean {
    return this.table.votes.has(group);
  }

  get(group: GroupId): GroupVote {
    return this.table.votes.get(group) ?? NO_VOTE;
  }

  /** Like every change, it is made in memory, and `flush` makes it durable. */
  update(group: GroupId, change: Partial<GroupVote>): void {
    this.table.votes.set(group, { ...this.get(group), ...change });
    this.isDirty = true;
  }

  /** Marks the replica as a suspect. Its floor never goes down by this. */
  suspect(group: GroupId, floor: LogEnd = EMPTY_LOG): void {
    this.update(group, { floor: furthestEnd(this.get(group).floor ?? EMPTY_LOG, floor) });
  }

  forget(group: GroupId): void {
    this.isDirty = this.table.votes.delete(group) || this.isDirty;
  }

  markComplete(): void {
    this.table.isComplete = true;
    this.isDirty = true;
  }

  /** Resolves once every change so far is in both copies. After one failure, it always fails. */
  flush(): Promise<void> {
    return this.writer.run();
  }

  async close(): Promise<void> {
    try {
      await this.flush();
    } finally {
      await Promise.all(this.copies.map((copy) => copy.close()));
    }
  }

  private noteBoot(bootId: string | undefined): void {
    if (hasRebooted(this.table, bootId)) {
      for (const [group, { skipsFlush }] of this.table.votes) {
        this.update(group, { mayBeTorn: true });

        if (skipsFlush) {
          this.suspect(group);
        }
      }
    }

    this.table.boot = digestOf(bootId);
  }

  private async write(): Promise<void> {
    if (this.failure !== undefined) {
      throw this.failure.error;
    }

    if (!this.isDirty) {
      return;
    }

    this.isDirty = false;
    this.table.generation += 1;

    const block = encodeTable(this.table);

    try {
      for (const copy of this.copies) {
        await copy.write(0, [block]);
        await copy.sync();
      }
    } catch (error) {
      this.failure = { error };
      throw error;
    }
  }
}
