// Every limit of an application's quota, declared once. The comment above a row is what the SDK's users see.

import { formatBytes } from '../base/rough-size.js';
import { formatSize, KIB, parseSize } from '../base/units.js';
import * as wire from '../gen/towpath/v1/quota_pb.js';
import { count, misspelled, orNoLimit, quantity, size } from './kinds.js';
import { type Held, type RowsFor, setting, SettingTable } from './table.js';

const UNLIMITED = 'unlimited';

function parseRate(input: string): number {
  if (!input.endsWith('/s')) {
    throw misspelled('Write a size for each second, such as 500KB/s or 10MiB/s.');
  }

  return parseSize(input.slice(0, -'/s'.length));
}

const RATE = orNoLimit(
  quantity('size/s', parseRate, (bytes) => `${formatSize(bytes)}/s`, { min: KIB }),
  UNLIMITED,
);
const COUNT = orNoLimit(count({ min: 0 }), UNLIMITED);

export const QUOTA_ROWS = {
  /** Bytes a second that it publishes: at least 1,024, or null for no limit. Past this, it is slowed. */
  publishRate: setting(RATE, {
    default: UNLIMITED,
    help: 'how fast it may publish',
    form: { section: 'limits', hint: 'Past this, such as 10MiB/s, its writes are slowed.' },
  }),

  /** Bytes a second that it reads: at least 1,024, or null for no limit. Past this, it is slowed. */
  readRate: setting(RATE, {
    default: UNLIMITED,
    help: 'how fast it may read',
    form: { section: 'limits', hint: 'Past this, its reads, deliveries and pushes are slowed.' },
  }),

  /** Bytes in its topics and dead letters, counting one replica, or null for no limit. Past this, writes are refused. */
  storage: setting(orNoLimit(size({ min: 0 }), UNLIMITED), {
    default: UNLIMITED,
    help: 'how much its topics may hold, counting one replica',
    form: { section: 'limits', hint: 'Past this, such as 100GB, writes to its topics are refused.' },
  }),

  /** Partitions in its topics, or null for no limit. */
  partitions: setting(COUNT, {
    default: UNLIMITED,
    help: 'how many partitions its topics may have',
    form: { section: 'limits', hint: 'In all its topics together.' },
  }),

  /** Connections on which it has made a call, or null for no limit. */
  connections: setting(COUNT, {
    default: UNLIMITED,
    help: 'how many connections it may have',
    form: { section: 'limits', hint: 'To all nodes together. One client may have one to each node.' },
  }),
} satisfies RowsFor<wire.QuotaLimits>;

export type LimitName = keyof typeof QUOTA_ROWS;

/** Each is infinite for none. It is also the shape of what is used. */
export type Limits = Held<typeof QUOTA_ROWS>;

export const LIMIT_NAMES = Object.keys(QUOTA_ROWS) as LimitName[];

export function eachLimit<T>(valueOf: (name: LimitName) => T): Record<LimitName, T> {
  return Object.fromEntries(LIMIT_NAMES.map((name) => [name, valueOf(name)])) as Record<LimitName, T>;
}

/** @internal */
export function maskOf(names: readonly LimitName[]): { paths: string[] } {
  return { paths: names.map((name) => wire.QuotaLimitsSchema.field[name].name) };
}

export function formatUsage(name: LimitName, used: number): string {
  const { placeholder } = QUOTA_ROWS[name];

  return placeholder === 'count' ? String(used) : formatBytes(used) + (placeholder === 'size' ? '' : '/s');
}

/** @internal */
export const QUOTA_SETTINGS = new SettingTable('quota', wire.QuotaLimitsSchema, QUOTA_ROWS);
