// The query of a route under `/v1`. A parameter that is unknown or given twice is an error, and not passed over.

import type { IncomingMessage } from 'node:http';
import { quote, TowpathError } from '../../base/error.js';
import { parseInstant } from '../../base/instant.js';

const NO_QUERY = new URLSearchParams();

function invalid(message: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', message);
}

export function queryOf({ url = '' }: IncomingMessage, parameters: readonly string[]): URLSearchParams {
  if (!url.includes('?')) {
    return NO_QUERY;
  }

  const text = url.slice(url.indexOf('?') + 1);
  const query = new URLSearchParams(text);

  // The parser would put a stand-in for each bad byte, and so give different keys one value.
  try {
    decodeURIComponent(text);
  } catch {
    throw invalid('The query is not percent-encoded UTF-8. Write a percent sign as %25.');
  }

  for (const name of new Set(query.keys())) {
    if (!parameters.includes(name)) {
      throw invalid(`${quote(name)} is not a query parameter. Use ${parameters.join(', ')}.`);
    }

    if (name !== 'tag' && query.getAll(name).length > 1) {
      throw invalid(`The query parameter ${quote(name)} is given twice. Only "tag" may repeat.`);
    }
  }

  return query;
}

export function partitionOf(text: string | null): number | undefined {
  if (text !== null && !/^\d{1,9}$/.test(text)) {
    throw invalid(`${quote(text)} is not a partition. Write a whole number from 0.`);
  }

  return text === null ? undefined : Number(text);
}

/** A query turns a zone's plus sign into a space, unless it was written as %2B. And `date +%z` writes no colon. */
export function instantOf(text: string): number | undefined {
  return parseInstant(text.replace(/ (?=\d\d:?\d\d$)/, '+').replace(/([+-]\d\d)(\d\d)$/, '$1:$2'));
}
