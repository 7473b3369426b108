// The term, vote and commit hint of every group on a node, in one small table, so that the votes of many groups
// share an fsync.
//
//   body = u64 each: generation, ( group, term, voted for or 0, commit hint )*
//
// There are two copies, overwritten one after the other. A crash can tear only one, and since a vote counts only
// when both have it, damage to either loses nothing.

import type { GroupId, NodeId } from '../base/ids.js';
import { Coalescer } from '../base/scheduling.js';
import type { Disk, File } from '../env/disk.js';
import {
  damaged,
  decodeBlock,
  encodeBlock,
  type Format,
  isDamage,
  NumberReader,
  packNumbers,
  readFile,
  replaceFile,
} from './block.js';

const FORMAT: Format = { name: 'vote table', magic: 'TWVT', version: 1 };
const COPIES = ['votes.a', 'votes.b'];

export interface GroupVote {
  readonly term: number;
  readonly votedFor: NodeId | undefined;

  /** An index that is known to be committed and flushed here. It lets a replica serve reads with no leader. */
  readonly commitHint: number;
}

interface Table {
  generation: number;
  readonly votes: Map<GroupId, GroupVote>;
}

const NO_VOTE: GroupVote = { term: 0, votedFor: undefined, commitHint: 0 };

function encodeTable({ generation, votes }: Table): Buffer {
  const rows = [...votes].flatMap(([group, vote]) => [group, vote.term, vote.votedFor ?? 0, vote.commitHint]);

  return encodeBlock(FORMAT, packNumbers([generation, ...rows]));
}

/** Nothing if the copy is damaged. */
async function readTable(disk: Disk, path: string): Promise<Table | undefined> {
  try {
    const body = new NumberReader(decodeBlock(FORMAT, await readFile(disk, path), path));
    const table: Table = { generation: body.next(), votes: new Map() };

    while (!body.isDone) {
      table.votes.set(body.next(), {
        term: body.next(),
        votedFor: body.next() || undefined,
        commitHint: body.next(),
      });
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
  private isDirty = false;
  private failure: { error: unknown } | undefined;

  private constructor(
    private readonly table: Table,
    private readonly copies: readonly File[],
  ) {}

  static async open(disk: Disk): Promise<VoteStore> {
    const names = await disk.list('');
    const paths = COPIES.filter((path) => names.includes(path));
    const tables = await Promise.all(paths.map((path) => readTable(disk, path)));
    const [newest] = tables
      .filter((table) => table !== undefined)
      .sort((a, b) => b.generation - a.generation);

    if (newest === undefined && paths.length > 0) {
      throw damaged(paths.join(' and '), 'no copy passes its checksum');
    }

    const table = newest ?? { generation: 0, votes: new Map() };
    const copies: File[] = [];

    // Both are made whole before either is overwritten again.
    for (const path of COPIES) {
      await replaceFile(disk, path, encodeTable(table));
      copies.push(await disk.open(path));
    }

    return new VoteStore(table, copies);
  }

  get groups(): GroupId[] {
    return [...this.table.votes.keys()];
  }

  get(group: GroupId): GroupVote {
    return this.table.votes.get(group) ?? NO_VOTE;
  }

  /** Changes the table in memory. `flush` makes it durable. */
  update(group: GroupId, change: Partial<GroupVote>): void {
    this.table.votes.set(group, { ...this.get(group), ...change });
    this.isDirty = true;
  }

  forget(group: GroupId): void {
    this.isDirty = this.table.votes.delete(group) || this.isDirty;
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
