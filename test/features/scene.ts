// What the simulator or the chaos run gives to a topic's workload, and what that workload's parts share.

import { TowpathError } from '../../src/base/error.js';
import { sleep } from '../../src/base/wait.js';
import type { Client } from '../../src/client/client.js';
import type { Clock } from '../../src/env/clock.js';
import type { FeatureHistory } from '../checker/feature-history.js';
import type { FakeRandom } from '../sim/fake-random.js';

export const FEATURES = ['compaction', 'transactions', 'keys', 'schedules'] as const;

export type Feature = (typeof FEATURES)[number];

export interface FeatureScene {
  readonly clock: Clock;
  readonly random: FakeRandom;
  readonly nodes: () => readonly number[];

  /** With a node, the client asks that one first. */
  readonly connect: (node?: number) => Promise<Client>;
  readonly count: (kind: string, detail?: string) => void;

  /** Judges an error that the workload has no reason for. */
  readonly onError: (action: string, error: TowpathError) => void;
}

export class FeatureTopic {
  readonly name: string;

  constructor(
    readonly scene: FeatureScene,
    readonly features: readonly Feature[],
    readonly history: FeatureHistory,
    readonly partitions: readonly number[],
  ) {
    this.name = history.facts.topic;
  }

  has(feature: Feature): boolean {
    return this.features.includes(feature);
  }

  pause(delayMs: number, signal?: AbortSignal): Promise<void> {
    return sleep(this.scene.clock, delayMs, signal).catch(() => {});
  }

  judge(action: string, thrown: unknown, expectedReasons: readonly string[] = []): TowpathError {
    const error = TowpathError.from(thrown);

    if (expectedReasons.includes(error.reason)) {
      this.scene.count(`error: ${action} ${error.reason}`, error.message);
    } else {
      this.scene.onError(action, error);
    }

    return error;
  }

  /** Gives the work a client of its own, and judges what it throws. */
  async withClient<T>(
    action: string,
    node: number | undefined,
    work: (client: Client) => Promise<T>,
  ): Promise<T | undefined> {
    let client: Client | undefined;

    try {
      client = await this.scene.connect(node);

      return await work(client);
    } catch (error) {
      return void this.judge(action, error);
    } finally {
      await client?.close();
    }
  }
}
