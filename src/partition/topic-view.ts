// What a replica needs to know of its topic.

export interface TopicView {
  readonly name: string;
  readonly revision: number;

  /** One for each partition. */
  readonly placements: readonly unknown[];

  /** Its own sensitive fields, and those that it inherits. */
  readonly maskedFields: readonly string[];

  /** Set while only an import may write to it. */
  readonly importingSinceMs: number | undefined;
  readonly settings: {
    /** Both are infinite for no limit. `retentionOf` says whether they apply. */
    readonly retentionMs: number;
    readonly retentionBytes: number;
    readonly cleanup: string;
    readonly tombstoneRetentionMs: number;
    readonly minCompactionLagMs: number;
    readonly maxCompactionLagMs: number;
    readonly dedupeWindowMs: number;
    readonly segmentBytes: number;
    readonly maxMessageBytes: number;
    readonly syncReplication: boolean;
    readonly syncFlush: boolean;
  };
}
