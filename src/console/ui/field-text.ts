// Reads what was typed into a field. A parser throws the message that the field is to show.

import { formatTime } from '../data/format.js';
import { insist } from './form.js';

export const OFFSET = /^\d{1,15}$/;

export function unlessBlank<T>(text: string, parse: (text: string) => T): T | undefined {
  return text.trim() === '' ? undefined : parse(text.trim());
}

export function parseOffset(text: string): bigint {
  insist(OFFSET.test(text.trim()), 'Write a whole number.');

  return BigInt(text.trim());
}

/** The text of a `datetime-local` field. */
export function timeTextOf(timeMs: number): string {
  return formatTime(timeMs).replace(' ', 'T');
}

/** For the text of a `datetime-local` field. */
export function parseTime(text: string): number {
  const timeMs = Date.parse(text);

  insist(!Number.isNaN(timeMs), 'Give a date and a time.');

  return timeMs;
}
