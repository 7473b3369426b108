// Invariants. They stay on in production: a replica that breaks one stops instead of spreading the damage.

export class InvariantError extends Error {
  override readonly name = 'InvariantError';
}

export function assert(condition: unknown, invariant: string): asserts condition {
  if (!condition) {
    throw new InvariantError(`Broken invariant: ${invariant}`);
  }
}

/** Returns a value that an invariant says is there. */
export function present<T>(value: T | undefined, invariant: string): T {
  assert(value !== undefined, invariant);

  return value;
}
