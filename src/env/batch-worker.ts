// Masks, inflates and converts batches away from the event loop, since a large one can take seconds.

export interface EncodedBatch {
  readonly bytes: Uint8Array;

  /** Default: plain. */
  readonly encoding?: number | undefined;
}

export interface CheckedBatch extends EncodedBatch {
  readonly recordCount: number;
  readonly largestRecordBytes: number;
  readonly hasRestrictions: boolean;
  readonly hasKeyless: boolean;
  readonly hasDirectives: boolean;
}

/** What a Kafka consumer is to see of a batch. */
export interface KafkaView {
  /** For a record that has no timestamp. */
  readonly defaultTimeMs: number;
  readonly offsetCount: number;

  /** For a batch from an archive: where its records lie among those offsets, encoded. */
  readonly runs?: Uint8Array | undefined;

  /** A record must have one of these, unless there are none. */
  readonly tags: readonly string[];
}

export interface BatchWorker {
  /** Takes a well-formed batch, and fails as `Masker.mask` does. The result is plain. Batches are masked in call order. */
  mask(names: readonly string[], batch: EncodedBatch): Promise<CheckedBatch>;

  /** As `scanEncoded`. */
  scan(batch: EncodedBatch): Promise<CheckedBatch>;

  /** As `unpack`. */
  unpack(batch: EncodedBatch): Promise<EncodedBatch>;

  /** As `pack`, into the compression of this encoding. */
  pack(encoding: number, plain: EncodedBatch): Promise<EncodedBatch>;

  /** As `toKafka`. */
  toKafka(view: KafkaView, batch: EncodedBatch): Promise<EncodedBatch>;
}
