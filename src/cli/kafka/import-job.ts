// One run of `towpath kafka import`: it follows the source, or it copies to the end and opens the topics.

import { quote, someOf, TowpathError } from '../../base/error.js';
import { systemClock } from '../../base/system.js';
import { SECOND_MS } from '../../base/units.js';
import { abortReason, onAbort, sleep } from '../../base/wait.js';
import type { Call } from '../backup/job.js';
import { countOf } from '../terminal/output.js';
import { type ImportedTopic, ImportedTopics } from './imported-topics.js';
import type { PartitionCopy } from './partition-copy.js';
import { Positions } from './positions.js';
import { type Source, titleOf } from './source.js';
import type { SkippedSetting } from './topic-settings.js';

const POLL_MS = 250;
const POSITIONS_INTERVAL_MS = 2 * SECOND_MS;

/** A failure that ends sooner is not worth a warning. */
const FAILOVER_MS = 3 * SECOND_MS;

/** A source must have had no new record for this long before its topics are opened. */
const QUIET_MS = 2 * SECOND_MS;

/** A run that follows for months must not keep all that it has said. */
const MAX_WARNINGS_KEPT = 10_000;

export interface JobParts {
  readonly source: Source;
  readonly call: Call;
  readonly note: (text: string) => void;
  readonly warn: (text: string) => void;
}

export interface JobOptions {
  /** Nothing stands for all. */
  readonly names: readonly string[] | undefined;
  readonly minRetentionMs: number | undefined;
  readonly allowExpired: boolean | undefined;
  readonly skipGroups: boolean | undefined;

  /** How long a run that does not follow keeps trying without getting further. */
  readonly timeoutMs: number;
}

export interface Summary {
  readonly sourceClusterId: string;
  readonly messageCount: number;
  readonly topics: readonly {
    readonly name: string;
    readonly open: boolean;
    readonly messageCount: number;
    readonly endOffsets: readonly number[];
    readonly skippedSettings: readonly SkippedSetting[];
  }[];
  readonly groups: readonly string[];
}

function sumOf(copies: readonly PartitionCopy[], figure: (copy: PartitionCopy) => number): number {
  return copies.reduce((total, copy) => total + figure(copy), 0);
}

export class ImportJob {
  private readonly topics: ImportedTopics;
  private readonly positions: Positions;
  private readonly said = new Set<string>();

  constructor(
    private readonly parts: JobParts,
    private readonly options: JobOptions,
  ) {
    const shared = { ...parts, ...options, warn: (text: string) => this.warnOnce(text) };

    this.topics = new ImportedTopics(shared);
    this.positions = new Positions(shared);
  }

  /**
   * Resolves once the signal is aborted. It outlasts whatever may pass, on either side, and tells of what lasts. A topic
   * that cannot go on is set aside, and its failure is thrown in the end.
   */
  async follow(signal: AbortSignal): Promise<void> {
    const { source, note, warn } = this.parts;
    const failureOf = (step: Promise<void>): Promise<TowpathError | void> =>
      step.catch((error: unknown) => (signal.aborted ? abortReason(signal) : this.retryable(error)));
    let positions = { dueMs: 0, failure: undefined as TowpathError | void };
    let failingSinceMs: number | undefined;
    let told: 'nothing' | 'caught up' | 'failing' = 'nothing';

    onAbort(signal, () => source.close());

    while (!signal.aborted) {
      const passFailure = await failureOf(
        this.topics.pass((name, failure) => this.topics.setAside(name, failure)),
      );
      const { copies } = this;
      const isBehind = copies.some(({ progress }) => progress.left > 0);

      if (copies.length === 0) {
        this.topics.checkNoneIsAside();
      }

      if (!passFailure && this.options.names !== undefined && copies.length === 0) {
        throw new TowpathError(
          'NOT_IMPORTING',
          'The topics are open to writers, so there is nothing to follow.',
        );
      }

      if (performance.now() >= positions.dueMs) {
        const failure = await failureOf(this.copyPositions(false));

        positions = { dueMs: performance.now() + POSITIONS_INTERVAL_MS, failure };
      }

      const failure = passFailure || positions.failure;

      failingSinceMs = failure && !signal.aborted ? (failingSinceMs ?? performance.now()) : undefined;

      if (failure && told !== 'failing' && performance.now() - (failingSinceMs ?? Infinity) >= FAILOVER_MS) {
        told = 'failing';
        warn(`${failure.message} Trying again.`);
      } else if (!failure && !isBehind && told !== 'caught up') {
        told = 'caught up';
        note('Caught up with the source, and following it.');
      }

      // Each pass asks about every partition.
      await sleep(systemClock, isBehind && !passFailure ? 0 : Math.max(POLL_MS, copies.length), signal).catch(
        () => {},
      );
    }

    this.topics.checkNoneIsAside();
  }

  /** Opens the topics only if they have all that the source has. */
  async finish(): Promise<void> {
    await this.catchUp();

    // A partition that appears meanwhile must be watched too.
    for (let watched = new Set<PartitionCopy>(); this.copies.some((copy) => !watched.has(copy));) {
      const quietAtMs = Math.max(...this.copies.map(({ first }) => (first?.timeMs ?? 0) + QUIET_MS));

      watched = new Set(this.copies);
      await this.persist(() => this.copyPositions(false));
      await sleep(systemClock, Math.max(Math.ceil(quietAtMs - performance.now()), 0));
      await this.catchUp();
      this.checkIsWhole();
      await this.persist(() => this.copyPositions(true));
      this.checkGroupsHaveMoved();
      this.copies.forEach((copy) => copy.forget());
      await this.catchUp();
    }

    this.checkIsWhole();
    await this.topics.open();
  }

  describe(): string {
    const { copies } = this;
    const [done, left] = [
      sumOf(copies, ({ progress }) => progress.done),
      sumOf(copies, ({ progress }) => progress.left),
    ];
    const share = left === 0 ? Number(copies.some(({ first }) => first)) : done / (done + left);
    const copied = countOf(
      sumOf(copies, ({ recordCount }) => recordCount),
      'message',
    );

    return `Copied ${copied}, ${countOf(left, 'offset')} behind: ${Math.floor(100 * share)}%`;
  }

  summary(): Summary {
    const topics = [...this.topics.byName.values()]
      .sort((left, right) => (left.name < right.name ? -1 : 1))
      .map(({ name, isOpen, copies, skippedSettings }) => ({
        name,
        open: isOpen,
        messageCount: sumOf(copies, ({ recordCount }) => recordCount),
        endOffsets: copies.map(({ endOffset }) => endOffset),
        skippedSettings,
      }));

    return {
      sourceClusterId: this.parts.source.clusterId,
      messageCount: topics.reduce((total, { messageCount }) => total + messageCount, 0),
      topics,
      groups: [...this.positions.copied].sort(),
    };
  }

  private get copies(): PartitionCopy[] {
    return this.topics.closed.flatMap(({ copies }) => copies);
  }

  private copyPositions(isLast: boolean): Promise<void> {
    return this.positions.copy(new Map(this.topics.closed.map((topic) => [topic.name, topic])), isLast);
  }

  /** What the source gets meanwhile is not chased, since it may get more than can be copied. */
  private async catchUp(): Promise<void> {
    do {
      await this.persist(() => this.topics.pass());
    } while (this.copies.some(({ progress, hasLateRecords }) => progress.left > 0 && !hasLateRecords));
  }

  private async persist(step: () => Promise<void>): Promise<void> {
    let [reached, deadlineMs] = [-1, 0];

    for (;;) {
      try {
        return await step();
      } catch (error) {
        const failure = this.retryable(error);
        const offsets = sumOf(this.copies, ({ endOffset }) => endOffset);

        deadlineMs = offsets > reached ? performance.now() + this.options.timeoutMs : deadlineMs;
        reached = offsets;

        if (performance.now() >= deadlineMs) {
          throw failure;
        }

        await sleep(systemClock, POLL_MS);
      }
    }
  }

  /** Throws any other. A source that has never answered is most likely given wrongly. */
  private retryable(error: unknown): TowpathError {
    const { source } = this.parts;
    const failure = TowpathError.from(error);

    if (!failure.retryable || source.brokers.size === 0) {
      throw failure;
    }

    source.changeContact();

    return failure;
  }

  private checkIsWhole(): void {
    const faults = [...this.topics.byName.values()].flatMap((topic) =>
      topic.copies.flatMap((copy, index) => {
        const fault = whyShort(topic, copy);

        return fault === undefined ? [] : `${titleOf({ topic: topic.name, index })} ${fault}`;
      }),
    );

    if (faults.length > 0) {
      throw new TowpathError(
        'IMPORT_UNFINISHED',
        `No topic was opened, because at the source ${someOf(faults)}. ` +
          'Stop its producers and run this again, or keep up with --follow.',
      );
    }
  }

  private checkGroupsHaveMoved(): void {
    const groups = [...this.positions.unmoved].sort().map(quote);

    if (groups.length > 0 && !this.options.skipGroups) {
      throw new TowpathError(
        'IMPORT_UNFINISHED',
        `No topic was opened, because these groups did not get the source's positions: ${someOf(groups)}. ` +
          'Stop their consumers here, or delete the groups here, and run this again. To leave them as they are, add --skip-groups.',
      );
    }
  }

  private warnOnce(text: string): void {
    if (this.said.size >= MAX_WARNINGS_KEPT) {
      this.said.clear();
    }

    if (!this.said.has(text)) {
      this.said.add(text);
      this.parts.warn(text);
    }
  }
}

function whyShort(
  { isOpen }: ImportedTopic,
  { bounds, endOffset, hasLateRecords }: PartitionCopy,
): string | undefined {
  const { stableOffset = 0, endOffset: sourceEnd = 0 } = bounds ?? {};

  if (isOpen) {
    return sourceEnd > endOffset
      ? 'has been written to since it was opened here, and must be left out'
      : undefined;
  }

  if (hasLateRecords) {
    return 'is still being written to';
  }

  return stableOffset < sourceEnd && endOffset < sourceEnd
    ? `has an open transaction at offset ${stableOffset}`
    : undefined;
}
