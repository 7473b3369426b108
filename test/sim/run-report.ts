// Sums up many seeds: which failed, and how often each fault, error and rare branch really occurred.

import { FAULTS } from './fault-schedule.js';
import type { SeedResult } from './simulation.js';

const PROGRESS_EVERY = 100;
const FAILURES_SHOWN = 3;

export class RunReport {
  private readonly results: SeedResult[] = [];
  private readonly startMs = performance.now();

  constructor(
    private readonly expectedCount: number,
    private readonly print: (line: string) => void,
  ) {}

  get hasPassed(): boolean {
    return this.results.length === this.expectedCount && this.failedSeeds.length === 0;
  }

  add(result: SeedResult): void {
    const { seed, nodes, digest, failures } = result;

    this.results.push(result);

    if (failures.length > 0 || this.expectedCount === 1) {
      this.print(
        `Seed ${seed} ${failures.length > 0 ? 'FAILED' : 'passed'}: ${nodes} nodes, digest ${digest}`,
      );
      failures.slice(0, FAILURES_SHOWN).forEach((failure) => this.print(`  ${failure}`));
    }

    if (this.results.length % PROGRESS_EVERY === 0) {
      this.print(
        `${this.results.length} of ${this.expectedCount} seeds run, ${this.failedSeeds.length} failed`,
      );
    }
  }

  finish(): void {
    const { results, failedSeeds, print } = this;
    const kinds = new Set([
      ...Object.keys(FAULTS).map((name) => `fault: ${name}`),
      ...results.flatMap(({ counts }) => Object.keys(counts)),
    ]);
    const seconds = Math.round((performance.now() - this.startMs) / 1000);

    print(`\n${'times'.padStart(9)} ${'seeds'.padStart(6)}`);

    for (const kind of [...kinds].sort()) {
      const counts = results.map((result) => result.counts[kind] ?? 0).filter((count) => count > 0);

      print(`${String(sum(counts)).padStart(9)} ${String(counts.length).padStart(6)}  ${kind}`);
    }

    print('');
    this.printFigure('Simulated seconds', ({ simulatedMs }) => Math.floor(simulatedMs / 1000));
    this.printFigure('Acknowledged writes', ({ acknowledgedWrites }) => acknowledgedWrites);
    this.printFigure('Faults', ({ faults }) => faults);
    print(`${results.length - failedSeeds.length} of ${this.expectedCount} seeds passed in ${seconds} s.`);

    if (failedSeeds.length > 0) {
      print(
        `Failed: ${failedSeeds.join(' ')}. See one with: npm run sim -- --seed ${failedSeeds[0]} --verbose`,
      );
    }
  }

  private get failedSeeds(): number[] {
    return this.results.filter(({ failures }) => failures.length > 0).map(({ seed }) => seed);
  }

  private printFigure(label: string, figureOf: (result: SeedResult) => number): void {
    const figures = this.results.map(figureOf).sort((left, right) => left - right);

    this.print(`${label}: ${sum(figures)} in all, from ${figures[0]} to ${figures.at(-1)} in a seed.`);
  }
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
