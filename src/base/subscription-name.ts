// The rule for subscription names.

import { quote, TowpathError } from './error.js';

export function checkSubscriptionName(name: string): string {
  if (typeof name !== 'string') {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `A subscription's name must be a string, such as "billing", not a value of type ${typeof name}.`,
    );
  }

  if (!/^[A-Za-z][A-Za-z0-9-]{0,254}$/.test(name)) {
    throw new TowpathError(
      'INVALID_NAME',
      `${quote(name)} is not a subscription name. ` +
        'Start with a letter, and use only A-Z, a-z, 0-9 and "-", at most 255 characters in all.',
    );
  }

  return name;
}
