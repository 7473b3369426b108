// The kind of a rate, such as 50/s. It is held as a number for each second, which is 0 for no limit.

import { invalidSetting } from './invalid-setting.js';
import { type Kind, misspelled, orNull, UNCONVERTED } from './kinds.js';

const MIN_PER_SECOND = 0.001;
const SECONDS_IN = { s: 1, m: 60, h: 3600 };

export const NO_RATE = 'no limit';

function parse(input: string): number {
  const [, count, unit = 's'] = /^(\d+(?:\.\d+)?)\/([smh])$/.exec(input) ?? [];
  const perSecond = Number(count) / SECONDS_IN[unit as keyof typeof SECONDS_IN];

  if (!(perSecond > 0 && Number.isFinite(perSecond))) {
    throw misspelled('Write a number above 0 and its unit, such as 50/s, 30/m or 100/h.');
  }

  return perSecond;
}

/** In the shortest unit that makes it a whole number, which is most likely how it was given. */
function format(perSecond: number): string {
  const countIn = (seconds: number): number => Number((perSecond * seconds).toPrecision(12));
  const [unit, seconds] = Object.entries(SECONDS_IN).find(([, length]) =>
    Number.isInteger(countIn(length)),
  ) ?? ['s', 1];

  return `${countIn(seconds)}/${unit}`;
}

const PER_SECOND: Kind<string, number> = {
  ...UNCONVERTED,
  control: 'quantity',
  placeholder: 'N/s',
  parse: (input) => (input === NO_RATE ? 0 : parse(input)),
  format: (perSecond) => (perSecond === 0 ? NO_RATE : format(perSecond)),
  expected: 'a number above 0',
  accepts: (value) => typeof value === 'number' && value > 0,

  check(perSecond, owner, label) {
    if (perSecond !== 0 && !(perSecond >= MIN_PER_SECOND && Number.isFinite(perSecond))) {
      throw invalidSetting(
        `A ${owner}'s ${label} cannot be ${perSecond} a second. It must be at least ${MIN_PER_SECOND}.`,
      );
    }
  },
};

export const RATE = orNull(PER_SECOND, 0, 'no limit');
