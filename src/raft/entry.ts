// What the core knows of entries and snapshots. Their contents belong to the host.

import type { Configuration } from './configuration.js';

export interface Entry {
  readonly index: number;
  readonly term: number;

  /** The bytes that the entry counts for in flow control. */
  readonly weight: number;
}

/** Makes and recognises the two kinds of entry that the core itself appends. */
export interface EntryKit<E extends Entry> {
  /** A term's first entry. Committing it commits all before it. */
  termStart(index: number, term: number): E;
  configurationEntry(index: number, term: number, configuration: Configuration): E;
  configurationOf(entry: E): Configuration | undefined;
}

/** A snapshot stands for every entry up to and including `index`. */
export interface Snapshot {
  readonly index: number;
  readonly term: number;
  readonly configuration: Configuration;
  readonly data: Uint8Array;
}
