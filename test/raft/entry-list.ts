// The entries that these tests replicate, and a log of them as a host would store it.
// The state machine is the list of proposed values, so a snapshot is that list as JSON.

export const ENTRY_BYTES = 10;

export function entryOf(index, term, contents = {}) {
  return { index, term, weight: ENTRY_BYTES, ...contents };
}

export const kit = {
  termStart: (index, term) => entryOf(index, term),
  configurationEntry: (index, term, configuration) => entryOf(index, term, { configuration }),
  configurationOf: (entry) => entry.configuration,
};

function encode(values) {
  return Buffer.from(JSON.stringify(values));
}

export class EntryList {
  snapshot;
  entries;

  constructor(snapshot, entries) {
    this.snapshot = snapshot;
    this.entries = [...entries];
  }

  /** A log that was never compacted, with one entry for each of the terms. */
  static of(configuration, terms = []) {
    const entries = terms.map((term, position) => entryOf(position + 1, term));

    return new EntryList({ index: 0, term: 0, configuration, data: encode([]) }, entries);
  }

  get baseIndex() {
    return this.snapshot.index;
  }

  get lastIndex() {
    return this.baseIndex + this.entries.length;
  }

  get configuration() {
    return (this.entries.findLast(kit.configurationOf) ?? this.snapshot).configuration;
  }

  copy() {
    return new EntryList(this.snapshot, this.entries);
  }

  at(index) {
    return this.entries[index - this.baseIndex - 1];
  }

  /** Whether it has this entry, or a snapshot that stands for it. */
  covers({ index, term }) {
    return index <= this.baseIndex || this.at(index)?.term === term;
  }

  upTo(index) {
    return this.entries.filter((entry) => entry.index <= index);
  }

  valuesUpTo(index) {
    const later = this.upTo(index).flatMap((entry) => entry.value ?? []);

    return [...JSON.parse(this.snapshot.data.toString()), ...later];
  }

  snapshotAt(index) {
    if (index === this.baseIndex) {
      return this.snapshot;
    }

    const { configuration } = this.upTo(index).findLast(kit.configurationOf) ?? this.snapshot;

    return { index, term: this.at(index).term, configuration, data: encode(this.valuesUpTo(index)) };
  }

  compactTo(index) {
    this.snapshot = this.snapshotAt(index);
    this.entries = this.entries.filter((entry) => entry.index > index);
  }

  apply({ snapshot, truncateFrom, entries }) {
    if (snapshot !== undefined) {
      this.snapshot = snapshot;
      this.entries = [];
    }

    if (truncateFrom !== undefined) {
      this.entries = this.upTo(truncateFrom - 1);
    }

    for (const entry of entries) {
      if (entry.index !== this.lastIndex + 1) {
        throw new Error(`Entry ${entry.index} was written after entry ${this.lastIndex}`);
      }

      this.entries.push(entry);
    }
  }

  /** What a core is told of this log when it starts. */
  describe(commitIndex) {
    const all = [this.snapshot, ...this.entries];
    const runStarts = all.filter((entry, position) => entry.term !== all[position - 1]?.term);

    return {
      terms: runStarts.map(({ index, term }) => ({ firstIndex: index, term })),
      lastIndex: this.lastIndex,
      commitIndex: Math.max(commitIndex, this.baseIndex),
      configurations: all
        .filter(kit.configurationOf)
        .map(({ index, configuration }) => ({ index, configuration })),
    };
  }
}
