// Masks and inflates batches away from the event loop, since a large one can take seconds.

export interface EncodedBatch {
  readonly bytes: Uint8Array;

  /** Default: plain. */
  readonly encoding?: number | undefined;
}

export interface CheckedBatch extends EncodedBatch {
  readonly recordCount: number;
  readonly largestRecordBytes: number;
  readonly hasRestrictions: boolean;
}

export interface BatchWorker {
  /** Takes a well-formed batch, and fails as `Masker.mask` does. The result is plain. Batches are masked in call order. */
  mask(names: readonly string[], batch: EncodedBatch): Promise<CheckedBatch>;

  /** As `scanEncoded`. */
  scan(batch: EncodedBatch): Promise<CheckedBatch>;

  /** As `unpack`. */
  unpack(batch: EncodedBatch): Promise<EncodedBatch>;
}
