// All that the core asks of its host. The host may carry the parts out in any order, and at once: the core holds
// back whatever must wait for the disk.

import type { NodeId } from '../base/ids.js';
import type { LogEnd } from '../base/log-end.js';
import type { Entry, Snapshot } from './entry.js';
import type { Message } from './message.js';

export interface Vote {
  readonly term: number;
  readonly votedFor: NodeId | undefined;

  /** Set on a suspect: how far its log is known to have reached. The suspect votes for no shorter log. */
  readonly floor?: LogEnd;
}

/** A change to the stored log, to be made after all earlier ones and in the order of these fields. */
export interface Write<E extends Entry> {
  readonly id: number;

  /** A snapshot that replaces the whole log. */
  readonly snapshot: Snapshot | undefined;

  /** The index of the first entry to remove. All later entries go too. */
  readonly truncateFrom: number | undefined;
  readonly entries: readonly E[];
}

/** A follower needs something that the core no longer holds. */
export type Load =
  | { readonly kind: 'snapshot'; readonly peer: NodeId }
  | {
      readonly kind: 'entries';
      readonly peer: NodeId;
      readonly fromIndex: number;
      readonly lastIndex: number;
      readonly maxBytes: number;
    };

export interface Envelope<E extends Entry> {
  readonly to: NodeId;
  readonly message: Message<E>;
}

/** Once `index` is applied, this replica reflects every commit from before the read was requested. */
export interface ConfirmedRead {
  readonly id: number;
  readonly index: number;
}

export interface Effects<E extends Entry> {
  /** The host fsyncs this vote, and then calls `voteStored`. */
  vote: Vote | undefined;

  /** The host makes this write, and then calls `written`. */
  write: Write<E> | undefined;
  messages: Envelope<E>[];

  /** The host answers each load with `entriesLoaded` or `snapshotLoaded`. */
  loads: Load[];
  reads: ConfirmedRead[];
}

export function noEffects<E extends Entry>(): Effects<E> {
  return { vote: undefined, write: undefined, messages: [], loads: [], reads: [] };
}
