// Knows the promise: what has been harmed since the cluster was last whole, and so what may be lost.
//
// A record is excused only if no disk has a sound copy of it left, and only by the faults that the promise names:
//
//   - written without sync flush: when a power cut or a wipe takes its last copy;
//   - written with it: once an operator has accepted the loss, since until then the partition must stay offline;
//   - either way: when rot hits the last entries of a log that a crash may also have torn. The two look alike.
//     In the journal those are the entries whose flush mark a power cut may have taken.

import { basename } from 'node:path/posix';
import { compareEnds } from '../../src/base/log-end.js';
import { folderOf } from '../../src/broker/replicas/replica-folders.js';
import type { Extent } from '../../src/storage/journal/format.js';
import type { History } from '../checker/history.js';
import type { DiskLedger, LedgerEntry } from './disk-ledger.js';
import { type Partition, PartitionWatch } from './partition-watch.js';
import type { SimCluster } from './sim-cluster.js';
import { isInAttachment, readStoredLog, type StoredLog } from './stored-log.js';
import type { Trace } from './trace.js';

/** Where the vote files are. */
const TOP_FOLDER = '';

/** A flush mark is fsynced within 200 ms, and the fsync takes a few more. */
const UNMARKED_MS = 220;

interface Loss {
  readonly partition: Partition;
  readonly entries: readonly LedgerEntry[];
  readonly reason: string;
}

export class DamageRecord {
  readonly watch: PartitionWatch;

  /** Whether one node may hold the only copy of the metadata. */
  isAlone: boolean;

  /** Grows with each harm, so that a health check can tell whether any came while it ran. */
  harmCount = 0;

  /** The nodes that cannot vouch for the ends of their logs: after a power cut, a disk error or lost votes. */
  private readonly shaken = new Set<number>();
  private readonly wiped = new Set<number>();

  /** By node: when each of these ended its process, since it was last whole. */
  private readonly powerCuts = new Map<number, number[]>();
  private readonly journalHarms = new Map<number, number[]>();
  private readonly rotten = new Map<string, Set<number>>();

  /** Node and path. */
  private readonly rottenFiles = new Set<string>();

  /** By node: when it was found whole after its latest harm. Infinity until then. */
  private readonly harmedUntilMs = new Map<number, number>();

  /** The one node that may have lost its votes or its metadata. To lose more is outside the promise. */
  private forgetful: number | undefined;
  private readonly accepting = new Set<Partition>();
  private readonly losses: Loss[] = [];

  /** The topics that have lost a committed entry of any kind, such as a group's progress. */
  private readonly shortened = new Set<string>();
  private readonly excused = new Set<LedgerEntry>();

  constructor(
    private readonly cluster: SimCluster,
    private readonly ledger: DiskLedger,
    private readonly trace: Trace,
  ) {
    this.watch = new PartitionWatch(cluster);
    this.isAlone = cluster.ids.length === 1;
    cluster.onEnd = () => this.watch.look();
  }

  get partitions(): Partition[] {
    return this.watch.all;
  }

  mayForget(node: number): boolean {
    return (this.forgetful ?? node) === node;
  }

  hasLoss(topic: string): boolean {
    return this.losses.some(({ partition }) => partition.topic === topic);
  }

  hasLostEntries(topic: string): boolean {
    return this.shortened.has(topic);
  }

  isExcused(entry: LedgerEntry): boolean {
    return this.excused.has(entry);
  }

  /** Whether a partition of the topic has one replica, on a node that was not whole at some time since then. */
  hasHarmedOnlyReplica(topic: string, sinceMs: number, partition?: number): boolean {
    return this.partitions
      .filter((known) => known.topic === topic && known.id === (partition ?? known.id))
      .flatMap((known) => known.soleVotersSince(sinceMs))
      .some((node) => (this.harmedUntilMs.get(node) ?? -Infinity) >= sinceMs);
  }

  /** What the disks hold now. Call just before a power cut or a wipe, which excuses nothing else. */
  heldEntries(): Set<LedgerEntry> {
    return new Set(
      this.partitions.flatMap(({ folder, holders }) => holders.flatMap((node) => this.heldOn(node, folder))),
    );
  }

  noteDiskError(node: number): void {
    this.noteHarm(node);
    this.shaken.add(node);
  }

  notePowerLoss(nodes: readonly number[], heldBefore: ReadonlySet<LedgerEntry>): void {
    nodes.forEach((node) => this.noteDiskError(node));
    this.excuseAfterHarm('a power cut', heldBefore);
    nodes.forEach((node) => this.noteEnd(this.powerCuts, node));
  }

  noteWipe(node: number, heldBefore: ReadonlySet<LedgerEntry>): void {
    this.noteDiskError(node);
    this.wiped.add(node);
    this.forgetful = node;
    this.excuseAfterHarm('a wipe', heldBefore);
  }

  noteRot(node: number, path: string): void {
    const folder = path
      .split('/')
      .slice(0, isInAttachment(path) ? -2 : -1)
      .join('/');

    this.noteHarm(node);
    this.rottenFiles.add(`${node} ${path}`);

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

  /** Any of the node's replicas may become a suspect, and those whose extents are lost have a damaged segment. */
  noteJournalHarm(node: number, lost: readonly Extent[]): void {
    this.noteDiskError(node);

    for (const { group, baseIndex } of lost) {
      this.noteRot(node, `${folderOf(group)}/${String(baseIndex).padStart(16, '0')}.log`);
    }

    this.noteEnd(this.journalHarms, node);
  }

  /** A node is about to cut the end off a segment. */
  noteTornTail(node: number, folder: string, path: string): void {
    const partition = this.watch.in(folder);
    const isRotten = this.rottenFiles.has(`${node} ${folder}/${basename(path)}`);

    if (partition !== undefined && this.shaken.has(node) && isRotten) {
      this.excuse(partition, 'rot that looks like a torn tail');
    }
  }

  /** Call before the operator's request. */
  noteAcceptLoss(partition: Partition): void {
    this.accepting.add(partition);

    // Each is offline from its fence until one of them is chosen.
    partition.holders.forEach((node) => this.harmedUntilMs.set(node, Infinity));
    this.excuse(partition, 'an accepted loss');
  }

  /** Whether a damaged replica once held more than any voter has now, with no majority left to rule that out. */
  lacksWholeCopy(partition: Partition): boolean {
    const { folder, holders: replicas, placement } = partition;
    const voterCount = partition.fewestVotersSince(Infinity);

    // Without its votes a node cannot tell a torn tail from rot, and must assume the worse.
    const damaged = replicas.filter(
      (node) => this.wiped.has(node) || [folder, TOP_FOLDER].some((hit) => this.rotten.get(hit)?.has(node)),
    );
    const unharmed = replicas.filter((node) => !damaged.includes(node) && !this.shaken.has(node));
    const logs = this.logsOf(partition);

    // An attempt that was interrupted has to be made again.
    if (placement.move?.isRevival && this.accepting.has(partition)) {
      return true;
    }

    // A wiped only replica cannot know that it was empty, nor one that was to be the only one how far it had come.
    if (
      (damaged.some((node) => placement.replicas.join() === `${node}`) &&
        logs.every((log) => log.lastIndex === 0)) ||
      placement.move?.soleVoters.some((node) => this.wiped.has(node))
    ) {
      return true;
    }

    // A learner cannot be elected, so its copy does not end another's wait, even if it is whole.
    const logsFor = (node: number): StoredLog[] =>
      logs.filter(
        (_, position) => replicas[position] === node || !this.isLearner(replicas[position], folder),
      );

    // During a move, any of the holders may be the voters.
    return (
      replicas.length - unharmed.length >= voterCount / 2 &&
      damaged.some((node) =>
        logsFor(node).every((log) => compareEnds(log, this.ledger.furthestOn(node, folder)) < 0),
      )
    );
  }

  /** The logs with rot that their nodes have not repaired yet. */
  unrepaired(): string[] {
    return [...this.rotten].flatMap(([folder, nodes]) =>
      [...nodes]
        .filter(
          (node) =>
            folder !== TOP_FOLDER &&
            this.cluster.ids.includes(node) &&
            !readStoredLog(this.cluster.machine(node).disk, folder).isSound,
        )
        .map((node) => `${folder} on node ${node} still has a flipped bit.`),
    );
  }

  /** The cluster is healthy, and no rot is left to find. */
  noteWhole(nodeCount: number): void {
    if (this.shaken.size + this.rotten.size > 0) {
      this.trace.count('branch: whole again after harm');
    }

    for (const [node, untilMs] of this.harmedUntilMs) {
      this.harmedUntilMs.set(node, Math.min(untilMs, this.cluster.clock.monotonicMs()));
    }

    [this.shaken, this.wiped, this.rotten, this.rottenFiles, this.accepting].forEach((marks) =>
      marks.clear(),
    );
    this.powerCuts.clear();
    this.journalHarms.clear();
    this.forgetful = undefined;
    this.isAlone &&= nodeCount === 1;
  }

  giveExcuses(history: History): void {
    for (const { partition, entries, reason } of this.losses.filter((loss) =>
      history.topics.has(loss.partition.topic),
    )) {
      for (const { records, firstWrittenMs, needsFlush } of entries) {
        history.excuse({
          topic: partition.topic,
          partition: partition.id,
          records,
          writtenMs: firstWrittenMs,
          onlyUnflushed: !needsFlush,
          reason,
        });
      }
    }
  }

  /** Whether the node runs, and by its own log has no vote. One whose removal is not committed may still be elected. */
  private isLearner(node: number, folder: string): boolean {
    const replicas = this.cluster.machines.get(node)?.process?.node?.parts.replicas.all() ?? [];
    const membership = replicas.find(({ group }) => folderOf(group.id) === folder)?.group.membership;
    const log = membership?.['raft']['context'].log;

    return (
      log !== undefined &&
      ![log.configuration, log.outgoingConfiguration].some(({ voters }) => voters.includes(node))
    );
  }

  /** It takes both a power cut and harm to the journal, in either order, to lose an entry without a trace. */
  private noteEnd(ends: Map<number, number[]>, node: number): void {
    ends.set(node, [...(ends.get(node) ?? []), this.cluster.clock.monotonicMs()]);

    if (!this.powerCuts.has(node) || !this.journalHarms.has(node)) {
      return;
    }

    const endsMs = [...this.powerCuts.get(node), ...this.journalHarms.get(node)];
    const isUnmarked = ({ firstWrittenMs, writtenBy }: LedgerEntry): boolean =>
      writtenBy.has(node) &&
      endsMs.some((endMs) => firstWrittenMs <= endMs && endMs - firstWrittenMs <= UNMARKED_MS);

    for (const partition of this.partitions.filter(({ folder }) => this.rotten.get(folder)?.has(node))) {
      this.excuse(partition, 'harm to the journal that looks like a torn tail', isUnmarked);
    }
  }

  private noteHarm(node: number): void {
    this.harmCount += 1;
    this.harmedUntilMs.set(node, Infinity);
  }

  /** A log cannot be read past a flaw, so whatever the node wrote beyond one is taken to be there still. */
  private heldOn(node: number, folder: string): LedgerEntry[] {
    const { entries, isSound, lastIndex } = readStoredLog(this.cluster.machine(node).disk, folder);
    const pastFlaw = isSound
      ? []
      : this.ledger
          .entriesOf(folder)
          .filter(({ index, writtenBy }) => index > lastIndex && writtenBy.has(node));

    return [...entries.map((entry) => this.ledger.find(folder, entry)), ...pastFlaw];
  }

  private excuseAfterHarm(reason: string, heldBefore: ReadonlySet<LedgerEntry>): void {
    for (const partition of this.partitions) {
      this.excuse(
        partition,
        reason,
        (entry) => heldBefore.has(entry) && (!entry.needsFlush || this.accepting.has(partition)),
      );
    }
  }

  private excuse(
    partition: Partition,
    reason: string,
    applies: (entry: LedgerEntry) => boolean = () => true,
  ): void {
    const { folder } = partition;
    const candidates = this.ledger
      .entriesOf(folder)
      .filter((entry) => entry.writtenBy.size > partition.fewestVotersSince(entry.firstWrittenMs) / 2)
      .filter((entry) => applies(entry) && !this.excused.has(entry));
    const logs = candidates.length > 0 ? this.logsOf(partition) : [];
    const held = new Set(logs.flatMap((log) => log.entries.map((entry) => this.ledger.find(folder, entry))));
    const lost = candidates.filter(
      (entry) => !held.has(entry) && logs.every((log) => entry.index > log.startIndex),
    );
    const entries = lost.filter(({ records }) => records.length > 0);

    if (lost.length > 0) {
      this.shortened.add(partition.topic);
    }

    if (entries.length > 0) {
      entries.forEach((entry) => this.excused.add(entry));
      this.losses.push({ partition, entries, reason });
      this.trace.count(`excuse: ${reason}`, `${folder} from offset ${entries[0].records[0].offset}`);
    }
  }

  private logsOf({ folder, holders }: Partition): StoredLog[] {
    return holders.map((node) => readStoredLog(this.cluster.machine(node).disk, folder));
  }
}
