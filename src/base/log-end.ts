// How far a Raft log reaches, which is all that an election compares.

export interface LogEnd {
  readonly lastIndex: number;
  readonly lastTerm: number;
}

export const EMPTY_LOG: LogEnd = { lastIndex: 0, lastTerm: 0 };

/** Positive if the first log is the more recent, 0 if they end alike. */
export function compareEnds(first: LogEnd, second: LogEnd): number {
  return first.lastTerm - second.lastTerm || first.lastIndex - second.lastIndex;
}

export function furthestEnd(first: LogEnd, second: LogEnd): LogEnd {
  return compareEnds(first, second) >= 0 ? first : second;
}

export function endFromWire(entry: { readonly index: bigint; readonly term: bigint } | undefined): LogEnd {
  return entry === undefined ? EMPTY_LOG : { lastIndex: Number(entry.index), lastTerm: Number(entry.term) };
}

export function endToWire({ lastIndex, lastTerm }: LogEnd): { index: bigint; term: bigint } {
  return { index: BigInt(lastIndex), term: BigInt(lastTerm) };
}
