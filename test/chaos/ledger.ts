// The orders of a chaos run's pipeline: which were acknowledged, and where each has come out.

import type { RecordInput } from '../../src/client/index.js';

export const CARD = '4111111111111111';

const CUSTOMERS = 50;
const EXITS = ['billing', 'dead letters', 'partner', 'archive'] as const;

type Exit = (typeof EXITS)[number];

/** Billing fails on these every time. */
export function isPoison(number: number): boolean {
  return number % 200 === 77;
}

export function orderRecord(number: number): RecordInput {
  return { key: `customer-${number % CUSTOMERS}`, value: JSON.stringify({ number, card: CARD }) };
}

export class Ledger {
  readonly problems: string[] = [];
  private readonly promised = new Set<number>();
  private readonly arrivals = new Map(EXITS.map((exit) => [exit, new Set<number>()]));
  private sentCount = 0;

  nextNumber(): number {
    this.sentCount += 1;

    return this.sentCount;
  }

  acknowledged(number: number): void {
    this.promised.add(number);
  }

  arrived(exit: Exit, value: Buffer): void {
    const { number, card } = JSON.parse(String(value));

    if (card !== '***') {
      this.problems.push(`Order ${number} reached ${exit} with its card.`);
    }

    // Only forwarding promises to make no duplicates.
    if (exit === 'archive' && this.hasArrived(exit, number)) {
      this.problems.push(`Order ${number} is twice in the archive.`);
    }

    this.arrivals.get(exit).add(number);
  }

  hasArrived(exit: Exit, number: number): boolean {
    return this.arrivals.get(exit).has(number);
  }

  /** Once every subscription has caught up. */
  losses(): string[] {
    return [...this.promised].flatMap((number) => {
      const exits: Exit[] = [isPoison(number) ? 'dead letters' : 'billing', 'partner', 'archive'];

      return exits
        .filter((exit) => !this.hasArrived(exit, number))
        .map((exit) => `Order ${number} was acknowledged, and never reached ${exit}.`);
    });
  }

  totals(): Record<string, number> {
    const arrived = EXITS.map((exit) => [`orders that reached ${exit}`, this.arrivals.get(exit).size]);

    return { orders: this.promised.size, ...Object.fromEntries(arrived) };
  }
}
