// Why a value cannot be inspected, and what its sender can do. None of these holds any of the value.

/** Of arrays and objects, or of elements, in one document. */
export const MAX_DEPTH = 256;

/** Of text within text, such as JSON in a JSON string. */
export const MAX_LAYERS = 8;

export interface Refusal {
  /** Follows "its value". */
  readonly cause: string;
  readonly fix: string;
}

export const REFUSALS = {
  binary: {
    cause: 'is binary, or is UTF-16 or other text that is not UTF-8',
    fix: 'Send it as uncompressed UTF-8 text, or to a topic without sensitive fields.',
  },
  tooDeep: { cause: `is nested more than ${MAX_DEPTH} levels deep`, fix: 'Send a flatter document.' },
  tooManyLayers: {
    cause: `has text nested within text more than ${MAX_LAYERS} times`,
    fix: 'Encode it fewer times.',
  },
  declarations: {
    cause: 'declares XML entities, which could hide a sensitive field',
    fix: 'Expand them, and leave the declarations out.',
  },
} satisfies Record<string, Refusal>;
