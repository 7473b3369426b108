// Knows the promise: what has been harmed since the cluster was last whole, and so what may be lost.
//
// A record is excused only if no disk has a sound copy of it left, and only by the faults that the promise names:
//
//   - written without sync flush: after a power cut or a wipe;
//   - written with it: once an operator has accepted the loss, since until then the partition must stay offline;
//   - either way: when rot hits the last entries of a log that a crash may also have torn. The two look alike.

import { compareEnds } from '../../src/base/log-end.js';
import type { History } from '../checker/history.js';
import type { DiskLedger, LedgerEntry } from './disk-ledger.js';
import type { SimCluster } from './sim-cluster.js';
import { readStoredLog, type StoredLog } from './stored-log.js';
import type { Trace } from './trace.js';

/** Where the vote files are. */
const TOP_FOLDER = '';

export interface Partition {
  readonly topic: string;
  readonly id: number;
  readonly folder: string;
  readonly replicas: readonly number[];
}

interface Loss {
  readonly partition: Partition;
  readonly entries: readonly LedgerEntry[];
  readonly atMs: number;
  readonly reason: string;
}

export class DamageRecord {
  readonly partitions: Partition[] = [];

  /** Grows with each harm, so that a health check can tell whether any came while it ran. */
  harmCount = 0;

  /** The nodes that cannot vouch for the ends of their logs: after a power cut, a disk error or lost votes. */
  private readonly shaken = new Set<number>();
  private readonly wiped = new Set<number>();
  private readonly rotten = new Map<string, Set<number>>();

  /** The one node that may have lost its votes or its metadata. To lose more is outside the promise. */
  private forgetful: number | undefined;
  private readonly accepting = new Set<Partition>();
  private readonly losses: Loss[] = [];
  private readonly excused = new Set<LedgerEntry>();

  constructor(
    private readonly cluster: SimCluster,
    private readonly ledger: DiskLedger,
    private readonly trace: Trace,
  ) {}

  mayForget(node: number): boolean {
    return (this.forgetful ?? node) === node;
  }

  hasLoss(topic: string): boolean {
    return this.losses.some(({ partition }) => partition.topic === topic);
  }

  isExcused(entry: LedgerEntry): boolean {
    return this.excused.has(entry);
  }

  noteDiskError(node: number): void {
    this.harmCount += 1;
    this.shaken.add(node);
  }

  notePowerLoss(nodes: readonly number[]): void {
    nodes.forEach((node) => this.noteDiskError(node));
    this.excuseAfterHarm('a power cut');
  }

  noteWipe(node: number): void {
    this.noteDiskError(node);
    this.wiped.add(node);
    this.forgetful = node;
    this.excuseAfterHarm('a wipe');
  }

  noteRot(node: number, path: string): void {
    const folder = path.slice(0, Math.max(path.lastIndexOf('/'), 0));

    this.harmCount += 1;

    if (!path.startsWith('partitions/')) {
      this.forgetful = node;
    }

    if (folder === TOP_FOLDER) {
      this.shaken.add(node);
    }

    if (!path.endsWith('.index')) {
      this.rotten.set(folder, (this.rotten.get(folder) ?? new Set<number>()).add(node));
    }

    this.accepting.forEach((partition) => this.excuse(partition, 'an accepted loss'));
  }

  /** A node is about to cut the end off a log. */
  noteTornTail(node: number, folder: string): void {
    const partition = this.partitions.find((known) => known.folder === folder);

    if (partition !== undefined && this.shaken.has(node) && this.rotten.get(folder)?.has(node)) {
      this.excuse(partition, 'rot that looks like a torn tail');
    }
  }

  /** Call before the operator's request. */
  noteAcceptLoss(partition: Partition): void {
    this.accepting.add(partition);
    this.excuse(partition, 'an accepted loss');
  }

  /** Whether a damaged replica once held more than any replica has now, with no majority left to rule that out. */
  lacksWholeCopy(partition: Partition): boolean {
    const { folder, replicas } = partition;

    // Without its votes a node cannot tell a torn tail from rot, and must assume the worse.
    const damaged = replicas.filter(
      (node) => this.wiped.has(node) || [folder, TOP_FOLDER].some((hit) => this.rotten.get(hit)?.has(node)),
    );
    const unharmed = replicas.filter((node) => !damaged.includes(node) && !this.shaken.has(node));
    const logs = this.logsOf(partition);

    // A wiped only replica cannot know that it was empty.
    if (replicas.length === 1 && damaged.length === 1 && logs[0].lastIndex === 0) {
      return true;
    }

    return (
      unharmed.length <= replicas.length / 2 &&
      damaged.some((node) => logs.every((log) => compareEnds(log, this.ledger.furthestOn(node, folder)) < 0))
    );
  }

  /** The logs with rot that their nodes have not repaired yet. */
  unrepaired(): string[] {
    return [...this.rotten].flatMap(([folder, nodes]) =>
      [...nodes]
        .filter((node) => !readStoredLog(this.cluster.machine(node).disk, folder).isSound)
        .map((node) => `${folder} on node ${node} still has a flipped bit.`),
    );
  }

  /** The cluster is healthy, and no rot is left to find. */
  noteWhole(): void {
    if (this.shaken.size + this.rotten.size > 0) {
      this.trace.count('branch: whole again after harm');
    }

    [this.shaken, this.wiped, this.rotten, this.accepting].forEach((marks) => marks.clear());
    this.forgetful = undefined;
  }

  /** Call at the end, when it is known how late the news of each lost record reached a client. */
  giveExcuses(history: History): void {
    for (const { partition, entries, atMs, reason } of this.losses) {
      const lost = new Set(
        entries.flatMap(({ records }) => records.map(({ offset, value }) => `${offset} ${value}`)),
      );
      const acknowledgedMs = [...history.sends.values()]
        .filter(({ offset, value }) => lost.has(`${offset} ${value}`))
        .map(({ endedMs }) => endedMs);
      const deliveredMs = history.sessions.flatMap(({ offsets, values, timesMs }) =>
        timesMs.filter((_, position) => lost.has(`${offsets[position]} ${values[position]}`)),
      );

      history.excuse({
        topic: partition.topic,
        partition: partition.id,
        fromMs: Math.min(...entries.map(({ firstWrittenMs }) => firstWrittenMs)),
        toMs: Math.max(atMs, ...acknowledgedMs, ...deliveredMs),
        onlyUnflushed: entries.every(({ needsFlush }) => !needsFlush),
        reason,
      });
    }
  }

  private excuseAfterHarm(reason: string): void {
    for (const partition of this.partitions) {
      this.excuse(partition, reason, ({ needsFlush }) => !needsFlush || this.accepting.has(partition));
    }
  }

  private excuse(
    partition: Partition,
    reason: string,
    applies: (entry: LedgerEntry) => boolean = () => true,
  ): void {
    const { folder, replicas } = partition;
    const candidates = this.ledger
      .entriesOf(folder)
      .filter((entry) => entry.records.length > 0 && entry.writtenBy.size > replicas.length / 2)
      .filter((entry) => applies(entry) && !this.excused.has(entry));
    const logs = candidates.length > 0 ? this.logsOf(partition) : [];
    const held = new Set(logs.flatMap((log) => log.entries.map((entry) => this.ledger.find(folder, entry))));
    const entries = candidates.filter(
      (entry) => !held.has(entry) && logs.every((log) => entry.index > log.startIndex),
    );

    if (entries.length > 0) {
      entries.forEach((entry) => this.excused.add(entry));
      this.losses.push({ partition, entries, reason, atMs: this.cluster.clock.monotonicMs() });
      this.trace.count(`excuse: ${reason}`, `${folder} from offset ${entries[0].records[0].offset}`);
    }
  }

  private logsOf({ folder, replicas }: Partition): StoredLog[] {
    return replicas.map((node) => readStoredLog(this.cluster.machine(node).disk, folder));
  }
}
