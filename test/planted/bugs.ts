// Faults to put into the broker on purpose, to show that the simulator and the checker would notice them.
// Each is a list of edits to the compiled code, made as it is loaded. The source has no switch for any of them.

import type { Feature } from '../features/scene.js';

export interface Edit {
  /** Under `src/`, without its extension. */
  readonly file: string;

  /** Must occur exactly once. */
  readonly find: string;
  readonly put: string;
}

function edit(file: string, find: string, put: string): Edit {
  return { file, find, put };
}

type Bugs = Record<string, readonly Edit[]>;

/** Each is hunted with seeds that use its feature. */
const FEATURE_BUGS: Record<Feature, Bugs> = {
  compaction: {
    'compaction-keeps-the-first-value': [
      edit(
        'partition/compaction/notes',
        'writeUIntLE(offsetOfNote(from, start), known',
        'writeUIntLE(offsetOfNote(this.notes, known), known',
      ),
    ],

    'tombstone-leaves-its-value': [
      edit(
        'partition/compaction/cleaner',
        'if (key !== undefined)',
        'if (key !== undefined && hasValue(record))',
      ),
    ],

    'tombstone-purged-at-once': [
      edit('partition/compaction/cleaner', 'offset >= plan.purgedOffset', 'false'),
    ],

    'refill-without-the-archive': [edit('replication/disk-effects', 'fetcher?.take(checkpoint)', '{}')],
  },

  transactions: {
    'aborted-records-shown': [
      edit('partition/reader', 'this.state.transactions.isAborted(records)', 'false'),
    ],

    'aborts-left-out-of-checkpoints': [
      edit('partition/transactions/transaction-table', 'stored?.abortedTransactions ?? []', '[]'),
    ],

    'read-past-an-open-transaction': [
      edit('partition/reader', 'state.transactions.oldest?.firstOffset ?? ', ''),
    ],

    'commit-reaches-one-partition': [
      edit(
        'coordinator/transactions/transaction-coordinator',
        'transaction.partitions.map(',
        'transaction.partitions.slice(0, 1).map(',
      ),
    ],

    'commit-accepted-after-a-timeout': [
      edit('coordinator/transactions/steps', '...raised(known, producerOf(known).id), ', ''),
    ],
  },

  keys: {
    'key-counts-in-one-partition': [
      edit('partition/table/key-claims', 'partitionOf(this.group.id) !== 0 &&', 'false &&'),
    ],

    'keys-left-out-of-the-saved-table': [edit('partition/table/table', ' || liveKeyRow(value, nowMs)', '')],

    'repeat-gets-its-own-partition': [
      edit(
        'partition/table/diverter',
        '...first, place, duplicate: true',
        '...first, partition, place, duplicate: true',
      ),
    ],
  },

  schedules: {
    'released-a-second-early': [
      edit('partition/table/scheduler', 'this.clock.presumedMs() + 1', 'this.clock.presumedMs() + 1000'),
    ],

    'schedule-left-out-of-the-saved-table': [
      edit(
        'partition/table/table',
        'isScheduleRow(key) || liveKeyRow(',
        '!isScheduleRow(key) && liveKeyRow(',
      ),
    ],

    'released-message-stays-scheduled': [
      edit('partition/table/scheduler', 'rows: due.map(({ key }) => ({ key }))', 'rows: []'),
    ],

    'release-overtakes-a-cancel': [edit('partition/table/scheduler', '!rows.isDeleted(key)', 'true')],
  },
};

const COMMON_BUGS: Bugs = {
  'ack-before-fsync': [
    edit(
      'storage/log',
      '{ flush: this.requiredFlush }',
      '{ flush: (this.requiredFlush?.catch(() => {}), Promise.resolve()) }',
    ),
  ],

  'journal-not-flushed': [edit('storage/journal/writer', 'disk.createFlushing(', 'disk.create(')],

  'journal-removed-before-its-segments-are-synced': [
    edit('storage/log', 'this.syncedThrough < this.journaledThrough', 'false'),
  ],

  'log-cut-while-in-the-journal': [
    edit('storage/log', 'await this.durability?.journal?.release(this.durability.group);', ''),
  ],

  'commit-without-majority': [
    edit('raft/configuration', 'descending[Math.floor(voters.length / 2)]', 'descending[0]'),
  ],

  'older-term-committed-by-counting': [edit('raft/leader', 'if (index >= this.termStartIndex)', 'if (true)')],

  'suspect-vote-counted': [
    edit('raft/candidate', 'this.granted.get(voter) === false', 'this.granted.has(voter)'),
  ],

  'vote-for-a-shorter-log': [edit('raft/raft', 'compareEnds(candidate, this.log) >= 0 && ', '')],

  'two-votes-in-a-term': [edit('raft/raft', '(isFree || votedFor === from) && ', '')],

  'floor-ignored': [
    edit('raft/hard-state', 'compareEnds(log, this.current.floor ?? EMPTY_LOG) >= 0', 'true'),
  ],

  'old-replica-deleted-before-arrival': [
    edit(
      'replication/membership',
      'isCommitted && isAsWanted(this.raft.configuration, this.wanted())',
      'true',
    ),
  ],

  'no-deduplication-after-failover': [
    edit(
      'partition/proposer',
      'ProducerTable.fromSnapshot(state.producers.snapshot())',
      'new ProducerTable()',
    ),
    edit('partition/producer-table', 'last === undefined ? 0 :', 'last === undefined ? firstSequence :'),
  ],

  'batches-taken-in-any-order': [
    edit(
      'partition/producer-table',
      '&& firstSequence > expected) {',
      '&& firstSequence > expected) { return undefined;',
    ),
    edit(
      'partition/producer-table',
      'if (original?.recordCount !==',
      'if (original !== undefined && original.recordCount !==',
    ),
  ],

  'unknown-outcome-forgotten': [edit('record/idempotent-sender', 'item.uncertainSinceMs ??= startedMs;', '')],

  'synchronous-replication-acks-at-a-majority': [
    edit('replication/group', 'Math.min(appliedIndex, leadership.heldByAll)', 'appliedIndex'),
  ],

  'read-without-read-index': [
    edit('partition/reader', "(await this.group.catchUp(signal)) === 'stale'", 'false'),
  ],

  'resumed-read-repeats': [edit('client/reader/read-progress', 'lastOffset + 1', 'lastOffset')],

  'retention-too-early': [
    edit(
      'partition/retention',
      '(retentionMs, clock.earliestMs())',
      '(retentionMs / 100, clock.earliestMs())',
    ),
  ],

  'retention-by-the-machines-clock': [
    edit('partition/retention', 'clock.earliestMs()', '(clock.wallMs() + clock.machineSkewMs())'),
  ],

  'append-time-by-the-machines-clock': [
    edit('partition/proposer', 'this.clock.latestMs()', 'this.clock.wallMs() + this.clock.machineSkewMs()'),
  ],

  'payload-checksum-unchecked': [edit('storage/entry', 'header.readUInt32LE(8) !== crc32(payload)', 'false')],

  'ack-confirmed-before-commit': [
    edit('subscription/window/ownership', 'await (isUrgent ?', 'ledger.commitSoon(); return; (isUrgent ?'),
  ],

  'given-back-counts-as-handled': [
    edit('subscription/window/ownership', 'Disposition.RELEASED', 'Disposition.ACKED'),
  ],

  'key-order-ignored': [edit('subscription/window/window', 'order === Order.KEY', 'false')],

  'forwarded-again-after-failover': [
    edit('partition/proposer', 'new ForwardTable(state.forwards.all)', 'new ForwardTable()'),
  ],

  'push-goes-on-past-a-failure': [edit('push/pusher', 'result.error === undefined && ', '')],

  'dead-letter-dropped': [edit('subscription/dead-letters/writer', 'if (letters.length > 0)', 'if (false)')],
};

export const BUGS: Bugs = Object.assign({}, COMMON_BUGS, ...Object.values(FEATURE_BUGS));

export function featuresFor(bug: string): Feature[] {
  return (Object.keys(FEATURE_BUGS) as Feature[]).filter((feature) => bug in FEATURE_BUGS[feature]);
}

export function applyEdit(source: string, { file, find, put }: Edit): string {
  const parts = source.split(find);

  if (parts.length !== 2) {
    throw new Error(`${file} holds ${JSON.stringify(find)} ${parts.length - 1} times, not once.`);
  }

  return parts.join(put);
}
