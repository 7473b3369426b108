// Counts how often each named thing happened.

export class Tally {
  private readonly counts = new Map<string, number>();

  /** The names given here are shown even if they never happen. */
  constructor(names: readonly string[] = []) {
    names.forEach((name) => this.counts.set(name, 0));
  }

  add(name: string): void {
    this.counts.set(name, (this.counts.get(name) ?? 0) + 1);
  }

  lines(): string[] {
    return [...this.counts]
      .toSorted(([first], [second]) => first.localeCompare(second))
      .map(([name, count]) => `${String(count).padStart(8)}  ${name}`);
  }
}
