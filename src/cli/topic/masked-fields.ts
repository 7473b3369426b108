// Tells which sensitive fields a change of a topic's list has left in clear.

import { spellingOf, stepsOf } from '../../base/field-name.js';
import type { Topic } from '../../client/index.js';

export function fieldsNoLongerMasked(before: Topic, after: Topic): string[] {
  const inherited = after.inheritedSensitiveFields.flatMap(({ names }) => names);

  return namesNotCovered(before.sensitiveFields, [...after.sensitiveFields, ...inherited]);
}

export function namesNotCovered(names: readonly string[], fields: readonly string[]): string[] {
  const masked = fields.map(spellingOf);

  return names.filter((name) => !masked.some((other) => covers(other, spellingOf(name))));
}

/** `card` and `*card*` both cover `user.card`. */
function covers(name: string, other: string): boolean {
  const words = name.split(/\*+/).map((word) => word.replaceAll(/[$()+.?[\\\]^{|}]/g, '\\$&'));
  const pattern = new RegExp(`^${words.join('.*')}$`);

  return name === other || stepsOf(other).some((step) => pattern.test(step));
}
