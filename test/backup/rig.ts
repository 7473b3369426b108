// What the backup tests share: a folder in memory, and the commands' own code run against simulated clusters.

import { callsOf, Meter } from '../../src/cli/backup/job.js';
import { restoreBackup } from '../../src/cli/backup/restore.js';
import { takeBackup } from '../../src/cli/backup/take.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { Story } from '../subscription/stories.js';

export class MemoryFolder {
  readonly files = new Map<string, Buffer>();

  pathOf(name) {
    return `backup/${name}`;
  }

  async checkExists() {}

  async open(name) {
    const bytes = this.files.get(name);
    let position = 0;

    return (
      bytes && {
        size: bytes.length,
        read: async (length) => bytes.subarray(position, (position += length)),
        close: async () => {},
      }
    );
  }

  async create(name) {
    if (this.files.has(name)) {
      throw new Error(`${name} exists`);
    }

    this.files.set(name, Buffer.alloc(0));

    return {
      write: async (bytes) => void this.files.set(name, Buffer.concat([this.files.get(name), bytes])),
      sync: async () => {},
      close: async () => {},
    };
  }

  async remove(name) {
    this.files.delete(name);
  }

  async publish(from, to) {
    this.files.set(to, this.files.get(from));
    this.files.delete(from);
  }
}

/** Runs before each call, and may hold it up or fail it. */
type Meddler = (name: string, request) => unknown;

export class BackupStory extends Story {
  readonly warnings: string[] = [];

  async backUp(meddle?: Meddler, folder = new MemoryFolder()) {
    const { clock, random } = this.cluster;
    const warn = (text) => this.warnings.push(text);

    await takeBackup({ clock, random, folder, warn, call: this.calls(meddle), meter: new Meter() });

    return folder;
  }

  restore(folder, { meddle = undefined as Meddler | undefined, ...options } = {}) {
    const warn = (text) => this.warnings.push(text);

    return restoreBackup({ folder, warn, call: this.calls(meddle), meter: new Meter() }, options);
  }

  calls(meddle: Meddler = () => {}) {
    const call = callsOf(this.client);

    return async (name, request) => {
      await meddle(name, request);

      return call(name, request);
    };
  }

  async values(topic = 'orders') {
    const values = [];

    for await (const { value } of this.client.read(topic, { stopAtEnd: true })) {
      values.push(String(value));
    }

    return values;
  }

  /** Each as one line with all that a restore must keep, by partition and offset. */
  async contents(topic = 'orders') {
    const messages = [];

    for await (const message of this.client.read(topic, { stopAtEnd: true })) {
      messages.push(message);
    }

    return messages
      .sort((left, right) => left.partition - right.partition || left.offset - right.offset)
      .map(({ id, offset, appendTime, key, value, tags }) =>
        [id, offset, appendTime.getTime(), key, String(value).slice(0, 20), value.length, tags].join(' '),
      );
  }
}

/** Resolves with what the story returns. The cluster's clock is first moved on by `laterMs`. */
export async function inCluster(
  { laterMs = 60_000, ...options },
  tell: (s: BackupStory) => Promise<unknown>,
) {
  const cluster = new SimCluster(options);
  let result;

  async function begin() {
    cluster.machines.forEach((machine) => (machine.skewMs = laterMs));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await cluster.whenHealthy();
    result = await tell(new BackupStory(cluster, await cluster.connect()));
  }

  await cluster.clock.run(begin(), 600_000);

  return result;
}

/** A cluster to back up, with the topic `orders`. */
export function inSource({ topic = {}, ...options }, tell: (s: BackupStory) => Promise<unknown>) {
  return inCluster({ laterMs: 0, ...options }, async (s) => {
    await s.admin.createTopic({ name: 'orders', ...topic });

    return tell(s);
  });
}

/** Acts just before the first call that passes the test. */
export function before(isDue: (name: string, request) => unknown, act: () => unknown): Meddler {
  let done;

  return (name, request) => (isDue(name, request) ? (done ??= Promise.resolve(act())) : undefined);
}

/** Enough for several pages. */
export async function sendBulk(s: BackupStory, topic = 'orders', count = 12) {
  for (let number = 0; number < count; number += 1) {
    await s.send([{ value: String(number).padEnd(500_000, '.') }], topic);
  }
}

export const isCall = (wanted) => (name) => name === wanted;
export const isLaterPage = (name, { offset }) => name === 'exportRecords' && offset > 0n;
export const isLaterImport = (name, { batches }) => name === 'importRecords' && batches?.[0].baseOffset > 0n;
