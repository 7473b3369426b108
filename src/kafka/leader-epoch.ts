// Kafka's leader epochs, which are Raft's terms in 31 bits.
//
// After an accepted loss, a term is a metadata index times 2^20, and a little more. All the terms that follow one loss
// then share an epoch. A client needs only that epochs never fall, and that they rise where records were lost.

import { TERMS_PER_ENTRY } from '../metadata/metadata.js';

const MAX_EPOCH = 2 ** 31 - 1;

export function epochOf(term: number): number {
  return term < TERMS_PER_ENTRY
    ? term
    : Math.min(TERMS_PER_ENTRY + Math.floor(term / TERMS_PER_ENTRY), MAX_EPOCH);
}
