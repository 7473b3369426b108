// The core's view of a replica's log: the term of every entry, the configurations, how far it is committed and how
// far it is on disk. It holds entries themselves only until they are both.
//
//   baseIndex        commitIndex and durableIndex, in either order        lastIndex
//   |-- on disk only --------------|-- held in memory -----------------------|

import { assert, present } from '../base/assert.js';
import type { LogEnd } from '../base/log-end.js';
import { Queue } from '../base/queue.js';
import { lastWhere } from '../base/search.js';
import type { Configuration } from './configuration.js';
import type { Write } from './effects.js';
import type { Entry, EntryKit, Snapshot } from './entry.js';

/** Entries have this term from `firstIndex` until the next run begins. */
export interface TermRun {
  readonly firstIndex: number;
  readonly term: number;
}

export interface IndexedConfiguration {
  readonly index: number;
  readonly configuration: Configuration;
}

/** A log as it was found on disk. */
export interface StoredLog {
  /** The first run begins at the base: the last entry that compaction removed, or 0. */
  readonly terms: readonly TermRun[];
  readonly lastIndex: number;
  readonly commitIndex: number;

  /** A committed configuration, and every later one. */
  readonly configurations: readonly IndexedConfiguration[];
}

/**
 * `awaited`: something committed cannot be applied until the disk has done other work. `busy`: the disk is working
 * through a queue, so a write that waits is no sign that it hangs.
 */
export type DiskStatus = 'usual' | 'awaited' | 'busy';

export class RaftLog<E extends Entry> {
  lastIndex: number;

  /** The commit index never goes back, and no entry up to it is ever truncated. */
  commitIndex: number;

  /** The stored log is the same as this one up to here. */
  durableIndex: number;
  heldBytes = 0;

  /** Ticks since a write completed, while others have committed past this replica's disk. */
  stalledTicks = 0;

  private terms: TermRun[];
  private configurations: IndexedConfiguration[];

  /** The last entries of the log, without gaps. */
  private readonly held = new Queue<E>();

  /** The writes that the host has been given, oldest first, with the index that each will make durable. */
  private readonly writesInFlight: { id: number; lastIndex: number }[] = [];
  private nextWrite: { snapshot?: Snapshot; truncateFrom?: number; entries: E[] } | undefined;
  private nextWriteId = 1;

  constructor(
    stored: StoredLog,
    private readonly kit: EntryKit<E>,
  ) {
    this.terms = [...stored.terms];
    this.configurations = [...stored.configurations];
    this.lastIndex = stored.lastIndex;
    this.durableIndex = stored.lastIndex;
    this.commitIndex = stored.commitIndex;
    assert(
      this.baseIndex <= this.commitIndex && this.commitIndex <= this.lastIndex,
      'the commit is in the log',
    );
  }

  get baseIndex(): number {
    return present(this.terms[0], 'a log has a base').firstIndex;
  }

  get lastTerm(): number {
    return present(this.terms.at(-1), 'a log has a base').term;
  }

  get firstHeldIndex(): number {
    return this.lastIndex + 1 - this.held.length;
  }

  /** The latest configuration, committed or not. */
  get configuration(): Configuration {
    return present(this.configurations.at(-1), 'a committed configuration is known').configuration;
  }

  /** The entry of the latest configuration. If that is compacted, a later one that is committed. */
  get configurationEnd(): LogEnd {
    const lastIndex = Math.max(this.configurations.at(-1)?.index ?? 0, this.baseIndex);

    return { lastIndex, lastTerm: present(this.termAt(lastIndex), 'a configuration is in the log') };
  }

  get configurationIsCommitted(): boolean {
    return this.configuration === this.configurationAt(this.commitIndex);
  }

  /**
   * The configuration that the latest replaces, or the latest once that is committed. It may be later than the one at
   * the commit index, which a restart or a lost message can leave several changes behind.
   */
  get outgoingConfiguration(): Configuration {
    const outgoing = this.configurations.at(this.configurationIsCommitted ? -1 : -2);

    return present(outgoing, 'a committed configuration is known').configuration;
  }

  /** The configuration in force at an index, which must be the commit index or later. */
  configurationAt(index: number): Configuration {
    const found = this.configurations.findLast((candidate) => candidate.index <= index);

    return present(found, 'a committed configuration is known').configuration;
  }

  /** The term of the entry at an index. Nothing for an index before the base or after the end. */
  termAt(index: number): number | undefined {
    const last = present(this.terms.at(-1), 'a log has a base');

    if (index >= last.firstIndex) {
      return index > this.lastIndex ? undefined : last.term;
    }

    return lastWhere(this.terms, (run) => run.firstIndex <= index)?.term;
  }

  /** The last index, no later than `index`, that does not hold a term above `term`. It may be before the base. */
  lastIndexWithin(index: number, term: number): number {
    const firstLater = this.terms.find((run) => run.term > term)?.firstIndex ?? Infinity;

    return Math.min(index, this.lastIndex, firstLater - 1);
  }

  /** A disk that is merely as slow as the others does not count as stalled. */
  tick(disk: DiskStatus): void {
    const isBehind = disk === 'awaited' || this.commitIndex > this.durableIndex;

    this.stalledTicks = isBehind ? this.stalledTicks + Number(disk !== 'busy') : 0;
  }

  /** The entries from an index that is still in memory, up to about `maxBytes` but at least one. */
  heldFrom(index: number, maxBytes: number): E[] {
    const entries: E[] = [];
    let bytes = 0;

    for (let next = index; next <= this.lastIndex && bytes < maxBytes; next += 1) {
      const entry = present(this.held.at(next - this.firstHeldIndex), 'the entry is held');

      entries.push(entry);
      bytes += entry.weight;
    }

    return entries;
  }

  append(entry: E): void {
    assert(entry.index === this.lastIndex + 1, 'indexes have no gaps');
    assert(entry.term >= this.lastTerm, 'terms never go back');

    const configuration = this.kit.configurationOf(entry);

    if (configuration !== undefined) {
      this.configurations.push({ index: entry.index, configuration });
    }

    if (entry.term > this.lastTerm) {
      this.terms.push({ firstIndex: entry.index, term: entry.term });
    }

    this.lastIndex = entry.index;
    this.held.push(entry);
    this.heldBytes += entry.weight;
    (this.nextWrite ??= { entries: [] }).entries.push(entry);
  }

  truncateFrom(index: number): void {
    assert(index > this.commitIndex, 'a committed entry is never truncated');
    assert(index <= this.lastIndex, 'a truncation begins at an entry of the log');

    const write = (this.nextWrite ??= { entries: [] });

    // Entries that the host has not been given yet need no truncation on disk.
    if (index < (write.entries[0]?.index ?? Infinity)) {
      write.truncateFrom = index;
    }

    write.entries = write.entries.filter((entry) => entry.index < index);

    while ((this.held.last?.index ?? 0) >= index) {
      this.heldBytes -= this.held.pop()?.weight ?? 0;
    }

    this.terms = this.terms.filter((run) => run.firstIndex < index);
    this.configurations = this.configurations.filter((candidate) => candidate.index < index);
    this.lastIndex = index - 1;
    this.distrustWritesAfter(index - 1);
  }

  install(snapshot: Snapshot): void {
    assert(snapshot.index > this.commitIndex, 'a snapshot moves the commit forward');

    this.held.drain();
    this.heldBytes = 0;
    this.terms = [{ firstIndex: snapshot.index, term: snapshot.term }];
    this.configurations = [{ index: snapshot.index, configuration: snapshot.configuration }];
    this.lastIndex = snapshot.index;
    this.commitIndex = snapshot.index;
    this.nextWrite = { snapshot, entries: [] };
    this.distrustWritesAfter(0);
  }

  commitTo(index: number): void {
    assert(index <= this.lastIndex, 'the commit is in the log');

    if (index > this.commitIndex) {
      this.commitIndex = index;
      this.release();
    }
  }

  /** The host no longer has the entries up to and including `index`. */
  compactTo(index: number): void {
    assert(index <= this.commitIndex, 'only committed entries are compacted');

    if (index > this.baseIndex) {
      const term = present(this.termAt(index), 'the new base is in the log');

      this.terms = [{ firstIndex: index, term }, ...this.terms.filter((run) => run.firstIndex > index)];
    }
  }

  takeWrite(): Write<E> | undefined {
    if (this.nextWrite === undefined) {
      return undefined;
    }

    const { snapshot, truncateFrom, entries } = this.nextWrite;
    const id = this.nextWriteId++;

    this.nextWrite = undefined;
    this.writesInFlight.push({ id, lastIndex: this.lastIndex });

    return { id, snapshot, truncateFrom, entries };
  }

  /** Notes that the write with this id, and all before it, are complete. */
  written(id: number): void {
    assert(id < this.nextWriteId, 'a write completes only after it was handed out');
    this.stalledTicks = 0;

    while ((this.writesInFlight[0]?.id ?? Infinity) <= id) {
      this.durableIndex = Math.max(this.durableIndex, this.writesInFlight.shift()?.lastIndex ?? 0);
    }

    assert(this.durableIndex <= this.lastIndex, 'the disk is never trusted past the end of the log');
    this.release();
  }

  /**
   * A write from before a truncation proves nothing about what comes after the cut:
   *
   *   1. Write A stores entry 5 of term 1.
   *   2. A leader of term 2 replaces it. Write B will truncate.
   *   3. A leader of term 3 brings entry 5 of term 1 back. Write C will store it again.
   *   4. A completes. The entry is the same, but B is about to remove it from the disk.
   */
  private distrustWritesAfter(index: number): void {
    this.durableIndex = Math.min(this.durableIndex, index);

    for (const write of this.writesInFlight) {
      write.lastIndex = Math.min(write.lastIndex, index);
    }
  }

  private release(): void {
    const settledIndex = Math.min(this.commitIndex, this.durableIndex);

    while ((this.held.first?.index ?? Infinity) <= settledIndex) {
      this.heldBytes -= this.held.shift()?.weight ?? 0;
    }

    while ((this.configurations[1]?.index ?? Infinity) <= this.commitIndex) {
      this.configurations.shift();
    }

    assert(this.held.length > 0 || this.heldBytes === 0, 'only held entries count as held bytes');
  }
}
