// One log on a fake disk, with the entries that it has been given, for tests to crash and reopen.

import { createEntry, endOffsetOf } from '../../src/storage/entry.js';
import { Log } from '../../src/storage/log.js';
import { recoverLog } from '../../src/storage/recovery.js';
import { DEFAULT_STORAGE_LIMITS, StorageResources } from '../../src/storage/resources.js';
import { FakeClock, START_WALL_MS } from '../sim/fake-clock.js';
import { FakeDisk } from '../sim/fake-disk.js';
import { FakeLogger } from '../sim/fake-logger.js';

export const INITIAL = { index: 0, term: 0, endOffset: 0, data: Buffer.from('initial') };

/** An entry with the default payload takes 100 bytes, so this holds three and the file's header. */
export const THREE_ENTRY_SEGMENT_BYTES = 332;

export function pathOf(baseIndex, kind) {
  return `log/${String(baseIndex).padStart(16, '0')}.${kind}`;
}

/** Makes entries that follow on from one another. Entry n is appended 10 n ms after the start of time. */
export class EntryMaker {
  constructor({ index, term, endOffset } = INITIAL) {
    this.index = index;
    this.term = Math.max(term, 1);
    this.endOffset = endOffset;
  }

  next({ kind = 'records', flush = true, payloadBytes = 28, recordCount = 2 } = {}) {
    this.index += 1;

    const payload = Buffer.alloc(payloadBytes, `${this.term}/${this.index} `);
    const records = {
      baseOffset: this.endOffset,
      recordCount,
      appendTimeMs: START_WALL_MS + 10 * this.index,
      producerId: 7n,
      producerEpoch: 0,
      firstSequence: this.endOffset,
      transaction: undefined,
    };
    const draft = { kind, flush, payload, records: kind === 'records' ? records : undefined };
    const entry = createEntry(this.index, this.term, draft);

    this.endOffset = endOffsetOf(entry) ?? this.endOffset;

    return entry;
  }

  take(count, options) {
    return Array.from({ length: count }, () => this.next(options));
  }
}

/** The state after an entry that holds records. */
export function checkpointAfter(entry) {
  const { index, term } = entry;

  return { index, term, endOffset: endOffsetOf(entry), data: Buffer.from(`after ${index}`) };
}

/** Short, and different for any two entries: the header's checksum covers the payload's. */
export function namesOf(entries) {
  return entries.map(({ term, index, header }) => `${term}/${index}:${header.readUInt32LE(0)}`);
}

export async function readAll(log, maxBytes = 1e6) {
  const entries = [];

  for (let index = log.firstIndex; index <= log.lastIndex; index = entries.at(-1).index + 1) {
    const read = await log.reader.read({ index }, log.lastIndex, maxBytes);

    if (read.length === 0) {
      throw new Error(`A read of entry ${index} gave nothing.`);
    }

    entries.push(...read);
  }

  return entries;
}

export class LogRig {
  clock = new FakeClock();
  device = new FakeDisk(this.clock);
  logger = new FakeLogger();
  maker = new EntryMaker();
  failures = [];

  constructor({ segmentBytes = 1e9, ...limits } = {}) {
    this.segmentBytes = segmentBytes;
    this.limits = { ...DEFAULT_STORAGE_LIMITS, ...limits };
    this.startProcess();
  }

  static async start(options) {
    const rig = new LogRig(options);

    await rig.open();

    return rig;
  }

  startProcess() {
    this.processClock?.kill();
    this.processClock = this.clock.forProcess();
    this.disk = this.device.forProcess();
    this.resources = new StorageResources(this.disk, this.processClock, this.limits);
  }

  /** Like `open`, but leaves the clock to the caller. */
  async recover({ flushedIndex = 0, path = 'log' } = {}) {
    const { logger, resources } = this;

    this.recovered = await recoverLog(resources, { path, logger, initial: INITIAL, flushedIndex });
    this.log = new Log(resources, this.recovered, (error) => this.failures.push(error));
    this.log.segmentBytes = this.segmentBytes;

    return this.log;
  }

  open(options) {
    return this.run(this.recover(options));
  }

  kill() {
    this.device.kill();
    this.startProcess();
  }

  losePower(random) {
    this.device.powerLoss(random);
    this.startProcess();
  }

  /** After a power cut that keeps nothing unsynced. */
  reopen(options) {
    this.losePower();

    return this.open(options);
  }

  run(promise) {
    return this.clock.run(promise);
  }

  async append(count, options) {
    const entries = this.maker.take(count, options);

    await this.run(this.log.append(entries));

    return entries;
  }

  async contents() {
    return namesOf(await this.run(readAll(this.log)));
  }

  /** Collects the disk's operations from now on. */
  watchDisk() {
    const operations = [];

    this.device.onOperation = (operation) => operations.push(operation);

    return operations;
  }
}
