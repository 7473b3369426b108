// A leader's knowledge of one follower, and its sending to that follower.
//
//   probe     Where the logs match is unknown. Ask with one empty append at a time.
//   stream    They match. Send entries as they come, up to a window, without waiting for replies.
//   snapshot  The follower needs entries from before the log's start. The host is fetching the snapshot; once
//             that is sent, a probe finds out whether it arrived.

import { assert, present } from '../base/assert.js';
import type { NodeId } from '../base/ids.js';
import { Queue } from '../base/queue.js';
import { type Context, WAKE_AFTER_TICKS } from './context.js';
import type { Load } from './effects.js';
import type { Entry, Snapshot } from './entry.js';
import type { HeartbeatReply, Rejected } from './message.js';

export interface FollowerStatus {
  readonly mode: 'probe' | 'stream' | 'snapshot';

  /** The follower has said, on this connection, that it holds the leader's log up to here. */
  readonly matchIndex: number;

  /** Ticks since the follower's last reply. Infinite after its connection closed. */
  readonly silentTicks: number;
}

export class Progress<E extends Entry> implements FollowerStatus {
  mode: FollowerStatus['mode'] = 'probe';
  matchIndex = 0;
  silentTicks = 0;

  /** The latest heartbeat round that the follower answered. */
  answeredRound = 0;

  /** The index of the next entry to send. It is always above `matchIndex`. */
  private nextIndex: number;
  private announcedCommitIndex = 0;
  private probeIsOut = false;

  /** Ticks since the follower last acknowledged something new, or was last asked about it. */
  private stalledTicks = 0;
  private readonly unacknowledged = new Queue<{ lastIndex: number; bytes: number }>();
  private unacknowledgedBytes = 0;

  /** The one load that is awaited. The answer to any other is out of date. */
  private load: Load | undefined;

  constructor(
    private readonly context: Context<E>,
    private readonly term: number,
    private readonly peer: NodeId,
  ) {
    this.nextIndex = context.log.lastIndex + 1;
  }

  /** Whether the follower holds the whole log, and still answers. */
  get isCaughtUp(): boolean {
    return this.matchIndex === this.context.log.lastIndex && this.silentTicks < WAKE_AFTER_TICKS;
  }

  tick(): void {
    this.silentTicks += 1;
    this.stalledTicks = this.unacknowledged.length > 0 || this.mode === 'probe' ? this.stalledTicks + 1 : 0;
  }

  /** The follower may come back with less than it had, so nothing that it said still counts. */
  disconnected(): void {
    this.matchIndex = 0;
    this.announcedCommitIndex = 0;
    this.silentTicks = Infinity;
    this.probeFrom(this.context.log.lastIndex + 1);
  }

  accepted(index: number): void {
    assert(index <= this.context.log.lastIndex, 'a follower acknowledges only what it was sent');

    if (index > this.matchIndex) {
      this.matchIndex = index;
      this.stalledTicks = 0;

      for (const append of this.unacknowledged.shiftWhile(({ lastIndex }) => lastIndex <= index)) {
        this.unacknowledgedBytes -= append.bytes;
      }
    }

    const passedWhatIsNext = index >= this.nextIndex;

    if (passedWhatIsNext || (this.mode === 'probe' && index === this.nextIndex - 1)) {
      this.mode = 'stream';
      this.nextIndex = index + 1;
      this.load = undefined;
    }
  }

  rejected({ previousIndex, hintIndex, hintTerm }: Rejected): void {
    const isCurrent =
      this.mode === 'stream'
        ? previousIndex > this.matchIndex
        : this.mode === 'probe' && previousIndex === this.nextIndex - 1;

    if (isCurrent) {
      this.probeFrom(Math.max(this.matchIndex, this.context.log.lastIndexWithin(hintIndex, hintTerm)) + 1);
    }
  }

  /** The follower is alive. If it has gone quiet about the log, an append or its reply may have been lost. */
  heartbeatAnswered({ round, isSuspect }: HeartbeatReply): void {
    this.answeredRound = Math.max(this.answeredRound, round);

    // Only an append can clear a suspect, and an idle group sends none by itself.
    const awaitsAppend = isSuspect && this.matchIndex === this.context.log.lastIndex;

    if ((this.stalledTicks === 0 && !awaitsAppend) || this.load !== undefined) {
      return;
    }

    this.stalledTicks = 0;

    if (this.mode === 'stream' && this.nextIndex > this.context.log.baseIndex) {
      this.sendAppend([]);
    } else {
      this.probeFrom(this.nextIndex);
    }
  }

  entriesLoaded(load: Load, entries: readonly E[]): void {
    if (load === this.load) {
      this.load = undefined;

      if (entries.length > 0 && this.nextIndex > this.context.log.baseIndex) {
        this.sendAppend(entries);
      }
    }
  }

  snapshotLoaded(load: Load, snapshot: Snapshot): void {
    if (load === this.load) {
      this.context.send(this.peer, { type: 'snapshot', term: this.term, snapshot });
      this.probeFrom(Math.max(this.matchIndex, snapshot.index) + 1);
      this.probeIsOut = true;
    }
  }

  sendHeartbeat(round: number, isResting: boolean): void {
    this.context.send(this.peer, {
      type: 'heartbeat',
      term: this.term,
      commitIndex: this.announceCommit(),
      round,
      isResting,
    });
  }

  /** Sends whatever the follower lacks and may be sent now. */
  flush(): void {
    if (this.silentTicks === Infinity) {
      return;
    }

    this.replicate();

    if (this.announcedCommitIndex < Math.min(this.context.log.commitIndex, this.matchIndex)) {
      this.context.send(this.peer, { type: 'commit', term: this.term, commitIndex: this.announceCommit() });
    }
  }

  private replicate(): void {
    const { log, tuning } = this.context;
    const { peer } = this;

    while (this.load === undefined && this.maySend()) {
      if (this.nextIndex <= log.baseIndex) {
        this.probeFrom(this.nextIndex);
        this.mode = 'snapshot';
        this.request({ kind: 'snapshot', peer });
      } else if (this.mode === 'probe') {
        this.probeIsOut = true;
        this.sendAppend([]);
      } else if (this.nextIndex < log.firstHeldIndex) {
        const lastIndex = log.firstHeldIndex - 1;

        this.request({
          kind: 'entries',
          peer,
          fromIndex: this.nextIndex,
          lastIndex,
          maxBytes: tuning.maxAppendBytes,
        });
      } else {
        this.sendAppend(log.heldFrom(this.nextIndex, tuning.maxAppendBytes));
      }
    }
  }

  private maySend(): boolean {
    const { log, tuning } = this.context;

    if (this.mode === 'probe') {
      return !this.probeIsOut;
    }

    return (
      this.nextIndex <= log.lastIndex &&
      this.unacknowledgedBytes < tuning.windowBytes &&
      this.unacknowledged.length < tuning.windowAppends
    );
  }

  private request(load: Load): void {
    this.load = load;
    this.context.load(load);
  }

  private sendAppend(entries: readonly E[]): void {
    const { log } = this.context;
    const previousIndex = this.nextIndex - 1;
    const previousTerm = present(log.termAt(previousIndex), 'an append follows an entry of the log');
    const { commitIndex, lastIndex } = log;

    assert(this.nextIndex > this.matchIndex, 'a follower is never sent what it has acknowledged');
    assert(this.mode === 'stream' || entries.length === 0, 'entries are sent only where the logs match');
    this.context.send(this.peer, {
      type: 'append',
      term: this.term,
      previousIndex,
      previousTerm,
      commitIndex,
      lastIndex,
      entries,
    });

    if (entries.length > 0) {
      const bytes = entries.reduce((total, entry) => total + entry.weight, 0);

      assert(entries[0]?.index === this.nextIndex, 'an append begins where the last one ended');
      this.nextIndex += entries.length;
      this.unacknowledged.push({ lastIndex: this.nextIndex - 1, bytes });
      this.unacknowledgedBytes += bytes;
      this.announcedCommitIndex = Math.min(commitIndex, this.nextIndex - 1);
    }
  }

  /** Beyond its match, the follower's entries may not be the ones that were committed. */
  private announceCommit(): number {
    const commitIndex = Math.min(this.context.log.commitIndex, this.matchIndex);

    this.announcedCommitIndex = Math.max(this.announcedCommitIndex, commitIndex);

    return commitIndex;
  }

  private probeFrom(nextIndex: number): void {
    this.mode = 'probe';
    this.nextIndex = nextIndex;
    this.probeIsOut = false;
    this.stalledTicks = 0;
    this.load = undefined;
    this.unacknowledged.drain();
    this.unacknowledgedBytes = 0;
  }
}
