// Masks batches away from the event loop, since a large one can take seconds.

export interface MaskedBatch {
  readonly bytes: Uint8Array;
  readonly recordCount: number;
  readonly largestRecordBytes: number;
  readonly hasRestrictions: boolean;
}

export interface MaskWorker {
  /** Takes a well-formed batch, and fails as `Masker.mask` does. Batches are masked in call order. */
  mask(names: readonly string[], batch: Uint8Array): Promise<MaskedBatch>;
}
