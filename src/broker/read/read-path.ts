// The way to read a partition, whatever the protocol: finds a replica that can serve it, this node's own first, and
// opens a cursor there.

import { retry } from '../../base/retry.js';
import { SECOND_MS } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';
import type { MetadataState } from '../../metadata/state.js';
import type { Backlog } from '../../partition/backlog.js';
import type { ReadStart } from '../../partition/reader.js';
import type { PeerCalls } from '../../peer/calls.js';
import type { Routes } from '../routes.js';
import { type Target, targetOf } from '../target.js';
import { type Attachment, Cursor } from './cursor.js';
import { type LocalSource, RemoteSource } from './sources.js';

/** How long a read looks for a replica before it leaves the retrying to its client. */
const SEARCH_TIMEOUT_MS = 10 * SECOND_MS;

export class ReadPath {
  constructor(
    private readonly clock: Clock,
    private readonly state: MetadataState,
    private readonly routes: Routes,
    private readonly local: LocalSource,
    private readonly calls: PeerCalls,
  ) {}

  /** Turns a start into an offset, with one try at each replica. */
  seek(target: Target, start: ReadStart, signal: AbortSignal): Promise<Attachment> {
    const { routes, local } = this;

    return routes.onAnyReplica(target, async (node) => {
      const source = node === local.nodeId ? local : new RemoteSource(node, this.calls);
      const found = await source.seek(target.group, start, signal);

      if (found.leader !== undefined) {
        routes.learnLeader(target, found.leader);
      }

      return { ...found, source };
    });
  }

  /** The records that a reader at this offset has before it, by the replica on which the start was found. */
  async backlogFrom(
    { group }: Target,
    start: Attachment,
    offset: number,
    signal: AbortSignal,
  ): Promise<Backlog> {
    const offsets = { start: Math.max(offset, start.offset), end: start.endOffset };

    if (offsets.start >= offsets.end) {
      return { count: 0, firstOffset: undefined };
    }

    return start.mayHaveGaps
      ? start.source.countBacklog(group, offsets, signal)
      : { count: offsets.end - offsets.start, firstOffset: offsets.start };
  }

  /** The cursor waits through a failover, now and later. The signal ends whatever it is doing. */
  async open(target: Target, start: ReadStart, signal: AbortSignal): Promise<Cursor> {
    const attach = (at: ReadStart): Promise<Attachment> => this.search(target, at, signal);

    return new Cursor(target, start, await attach(start), attach, signal);
  }

  private search({ topic, partition }: Target, start: ReadStart, signal: AbortSignal): Promise<Attachment> {
    const { clock, state } = this;
    const giveUpMs = clock.monotonicMs() + SEARCH_TIMEOUT_MS;

    return retry(
      clock,
      signal,
      async () => this.seek(targetOf(state.latestOf(topic), partition), start, signal),
      () => clock.monotonicMs() < giveUpMs,
    );
  }
}
