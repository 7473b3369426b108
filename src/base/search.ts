// Binary search.

/**
 * Counts the positions from 0 that pass a test which holds up to some point and fails from there on.
 * That is also the first position to fail it, or `length` if none does.
 */
export function countWhile(length: number, test: (position: number) => boolean): number {
  let low = 0;
  let high = length;

  while (low < high) {
    const middle = Math.floor((low + high) / 2);

    if (test(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }

  return low;
}

/** The last item that passes a test which holds up to some point and fails from there on. */
export function lastWhere<T>(items: readonly T[], test: (item: T) => boolean): T | undefined {
  return items[countWhile(items.length, (position) => test(items[position] as T)) - 1];
}
