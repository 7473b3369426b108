// How a sensitive field is named: by a word such as `card`, a pattern such as `*password*`, or a path of those.

export interface FieldPath {
  /** Whether it starts at the top of a document, as `$.card` does, and not at any depth. */
  readonly isRooted: boolean;
  readonly steps: readonly string[];
}

const WELL_FORMED = /^(?:[\p{L}\p{N}\p{M}_.*$@#:-]|\[[\p{L}\p{N}\p{M}_*-]*\])+$/u;
const LIST_SEPARATOR = /[\s,;|，；、]+/;

/** Lists are passed through, so a subscript that picks their items is no step. */
const STEP_SEPARATOR = /\[(?:\d*|\*)\]|[.[\]]/;

export function isFieldName(name: string): boolean {
  return WELL_FORMED.test(name) && /[\p{L}\p{N}]/u.test(name);
}

export function isPathOrPattern(name: string): boolean {
  return /[.[*]/.test(name);
}

/** The same for names that differ only in letter case and in what parts their words. */
export function spellingOf(name: string): string {
  return name.toLowerCase().replaceAll(/[_-]/g, '');
}

/** Of a listed name, or of a key that spells a path, as `user.card` and `user[card][0]` do. */
export function stepsOf(name: string): string[] {
  return name.split(STEP_SEPARATOR).filter((step) => step !== '');
}

/** A stored name such as `card cvv` may have been meant as one name or as several, so it stands for all of them. */
export function pathsOf(name: string): FieldPath[] {
  return [...new Set([name, ...name.split(LIST_SEPARATOR)])]
    .filter((part) => part !== '')
    .map((part) => {
      const steps = stepsOf(part.replace(/^\$(?=[.[])/, ''));

      return { isRooted: /^\$(?:\[|\.(?!\.))/.test(part), steps: steps.length > 0 ? steps : [part] };
    });
}
