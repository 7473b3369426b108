// Which of a source topic's settings are carried over, and which cannot be.

import { messageOf } from '../../base/error.js';
import { parseConfigs, Source } from '../../kafka/configs.js';
import { MAX_RECORD_BYTES } from '../../record/format.js';
import type { TopicSettings } from '../../settings/topic.js';

/**
 * These decide what a client can write and read, so they count wherever the source has them from. Any other counts only
 * if the topic itself has it: Kafka's default for `flush.messages`, say, would turn fsync off.
 */
const SEEN_BY_CLIENTS =
  /^(cleanup\.policy|retention\.(ms|bytes)|delete\.retention\.ms|m(in|ax)\.compaction\.lag\.ms|max\.message\.bytes|message\.timestamp\.type)$/;

export interface SourceConfig {
  readonly name: string;
  readonly value: string | null;
  readonly configSource: number;
}

export interface SkippedSetting {
  readonly name: string;
  readonly value: string;
  readonly reason: string;
}

export function carrySettings(
  configs: readonly SourceConfig[],
  replicas: number,
): { settings: Partial<TopicSettings>; skipped: SkippedSetting[] } {
  const carried: Pick<SourceConfig, 'name' | 'value'>[] = [];
  const skipped: SkippedSetting[] = [];

  for (const { name, value, configSource } of configs) {
    if (value === null || (configSource !== Source.topic && !SEEN_BY_CLIENTS.test(name))) {
      continue;
    }

    if (name === 'max.message.bytes' && Number(value) > MAX_RECORD_BYTES) {
      carried.push({ name, value: String(MAX_RECORD_BYTES) });
      skipped.push({
        name,
        value,
        reason: `It gets ${MAX_RECORD_BYTES}, which is the most that a topic can have.`,
      });
      continue;
    }

    try {
      parseConfigs([{ name, value }], replicas);
      carried.push({ name, value });
    } catch (error) {
      // The rest is advice to someone who creates a topic.
      skipped.push({ name, value, reason: messageOf(error).replace(/\. (Use|Leave|Ask|Give) .*$/, '.') });
    }
  }

  return { settings: parseConfigs(carried, replicas), skipped };
}
