// The rules for topic names.

import { quote, TowpathError } from './error.js';

const MAX_NAME_LENGTH = 249;

/** `/` is accepted for `.` wherever a name or a prefix is given. */
export function normalizeTopicName(name: string): string {
  return name.replaceAll('/', '.');
}

function findFault(name: string): string | undefined {
  const stranger = /[^A-Za-z0-9_.-]/u.exec(name);

  if (name === '') {
    return 'it is empty';
  }

  if (stranger) {
    return `it contains ${quote(stranger[0])}`;
  }

  if (name.length > MAX_NAME_LENGTH) {
    return `it has ${name.length} characters`;
  }

  if (name.split('.').includes('')) {
    return 'one of its levels is empty';
  }

  return isReserved(name) ? 'names that start with "__" are reserved' : undefined;
}

/** Returns the name in its normal form, or throws. */
export function checkTopicName(input: string): string {
  if (typeof input !== 'string') {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `A topic's name must be a string, such as "orders", not a value of type ${typeof input}.`,
    );
  }

  const name = normalizeTopicName(input);
  const fault = findFault(name);

  if (fault !== undefined) {
    throw new TowpathError(
      'INVALID_NAME',
      `${quote(input)} is not a topic name: ${fault}. ` +
        `Use levels of A-Z, a-z, 0-9, "_" and "-", joined by ".", at most ${MAX_NAME_LENGTH} characters in all.`,
    );
  }

  return name;
}

/** A name that begins so is one of the broker's own topics. */
export function isReserved(name: string): boolean {
  return name.startsWith('__');
}

/** Its partitions' leaders coordinate the consumer groups of Kafka's clients, and their logs hold those groups' offsets. */
export const GROUPS_TOPIC = '__groups';

export type TreeScope = 'topic' | 'children' | 'tree';

export function isInScope(name: string, root: string, scope: TreeScope): boolean {
  if (name === root) {
    return scope !== 'children';
  }

  const isBelow = name.startsWith(`${root}.`);

  return isBelow && (scope === 'tree' || (scope === 'children' && !name.includes('.', root.length + 1)));
}

/** The root of the tree. It is no topic, but a grant can be on it. */
export const ROOT = '/';

/** Like `checkTopicName`, for a name that may also be the root. */
export function checkTreeName(input: string): string {
  return input === ROOT ? ROOT : checkTopicName(input);
}

export function parentOf(name: string): string | undefined {
  return name === ROOT ? undefined : name.slice(0, Math.max(name.lastIndexOf('.'), 0)) || ROOT;
}

export function isAtOrBelow(name: string, root: string): boolean {
  return root === ROOT || isInScope(name, root, 'tree');
}

/** Every name in the tree that has one of these below it. */
export function namesAbove(names: readonly string[]): Set<string> {
  const found = new Set<string>();

  for (const name of names) {
    for (let above = parentOf(name); above !== undefined && !found.has(above); above = parentOf(above)) {
      found.add(above);
    }
  }

  return found;
}
