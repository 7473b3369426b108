// A batch on its way. Its records come from callers who know nothing of each other, so when the broker refuses
// some, the batch goes on without them and remembers whose they were.

import { TowpathError } from '../../base/error.js';
import { joinRecords } from '../../record/scan.js';
import { splitBatch } from '../../record/select.js';
import { type Receipt, SendResult } from './send-result.js';

/** What became of one record. */
export type Fate = SendResult | TowpathError;

/** One receipt for a batch that was written whole, and else a fate for each record that it began with. */
export type Settlement = Receipt | Fate[];

export type Ending = Settlement | TowpathError;

export function fateAt(ending: Ending, place: number): Fate {
  if (ending instanceof TowpathError) {
    return ending;
  }

  return Array.isArray(ending) ? (ending[place] as Fate) : new SendResult(ending, place);
}

/** The broker's message is about the first record that it names, and counts in a batch that no caller has seen. */
function refusalOfOne({ reason, message, code, outcome }: TowpathError, isFirst: boolean): TowpathError {
  const cause = message
    .replace(/record \d+ of the batch/, 'the record')
    .replace(/ In all, \d+ records.*$/, '');
  const text = isFirst
    ? cause
    : `This record was refused like an earlier one, of which the broker said: ${cause}`;

  return new TowpathError(reason, text, { code, outcome, refusedRecords: [0] });
}

export class OutgoingBatch {
  /** By first place: why a record was dropped, or undefined while it is kept. Made at the first refusal. */
  private refusals: (TowpathError | undefined)[] | undefined;

  constructor(
    public bytes: Uint8Array,
    public recordCount: number,
    readonly partitionCount: number,
  ) {}

  get isWhole(): boolean {
    return this.refusals === undefined;
  }

  /** The refusal's places count only the records that were left. */
  dropRefused(refusal: TowpathError): void {
    const refusals = (this.refusals ??= Array.from({ length: this.recordCount }, () => undefined));
    const firstPlaces = [...refusals.keys()].filter((place) => refusals[place] === undefined);
    const refused = new Set(refusal.refusedRecords.filter((place) => place < this.recordCount));
    const [first] = refused;
    const ofLater = refusalOfOne(refusal, false);

    for (const place of refused) {
      refusals[firstPlaces[place] as number] = place === first ? refusalOfOne(refusal, true) : ofLater;
    }

    this.bytes = joinRecords(splitBatch(this.bytes).filter((_, place) => !refused.has(place)));
    this.recordCount -= refused.size;
  }

  /** `ending` is that of the records that were kept. */
  settle(ending: Receipt | TowpathError): Fate[] {
    let keptCount = 0;

    return (this.refusals ?? []).map(
      (refusal) => refusal ?? (ending instanceof TowpathError ? ending : new SendResult(ending, keptCount++)),
    );
  }
}
