// `towpath consume -g`: prints as a member of a subscription, and acknowledges only what stdout has taken.

import { hostname } from 'node:os';
import { SECOND_MS } from '../../base/units.js';
import { abortable, onAbort } from '../../base/wait.js';
import type { Client, DeliveredBatch, NewSubscription, SubscriptionState } from '../../client/index.js';
import { MESSAGES_PER_WRITE, type Render } from './message-format.js';
import { countOf, printWarning, writeOutput } from '../terminal/output.js';
import { nameInFull, warnIfIdle } from '../subscription/name.js';

/** After a signal, how long the write in hand and its ack may still take. */
const FINISH_PATIENCE_MS = SECOND_MS;

/** The first extension comes well within the shortest deadline that a subscription can have. */
const FIRST_EXTENSION_AFTER_MS = 20;
const EXTENSION_INTERVAL_MS = SECOND_MS;
const EXTENSION_MS = 5 * SECOND_MS;

export interface GroupRead {
  readonly topic: string;
  readonly name: string;

  /** For a subscription that does not exist yet, which by default begins at the start. */
  readonly settings: Pick<NewSubscription, 'from' | 'scope' | 'filterTag'>;
  readonly stopAtEnd: boolean | undefined;
  readonly count: number;
  readonly render: Render;
  readonly signal: AbortSignal;
}

function creationOf({ settings }: GroupRead): NewSubscription {
  return { ...settings, from: settings.from ?? 'start' };
}

/** A filter or an offset that is silently not applied would look like a fault of the broker. */
async function createOrCompare(client: Client, read: GroupRead): Promise<void> {
  const { topic, name, settings, signal } = read;
  const wanted = { topic, name, ...creationOf(read), ifNotExists: true };
  const { created, type, differences } = await client.admin.createSubscription(wanted, { signal });

  // The join will be refused, and say why.
  if (type !== 'pull') {
    return;
  }

  if (!created && settings.from !== undefined) {
    printWarning(
      `The ${nameInFull(topic, name)} exists, and keeps its place, so --offset is ignored. ` +
        'Move it with "towpath sub seek".',
    );
  }

  if (differences.length > 0) {
    printWarning(
      `The ${nameInFull(topic, name)} exists, and keeps its own scope and filter. ` +
        'Change them with "towpath sub alter".',
    );
  }
}

/** A slow reader of stdout is no failure of the messages, so it must not use up their attempts. */
async function extendDuring<T>(batch: DeliveredBatch, work: Promise<T>): Promise<T> {
  let timer = setTimeout(extend, FIRST_EXTENSION_AFTER_MS);

  function extend(): void {
    batch.extend(EXTENSION_MS);
    timer = setTimeout(extend, EXTENSION_INTERVAL_MS);
  }

  try {
    return await work;
  } finally {
    clearTimeout(timer);
  }
}

/** Returns false if the reader of stdout has gone. */
async function printAndAck(
  batch: DeliveredBatch,
  count: number,
  render: Render,
  giveUp: AbortSignal,
): Promise<boolean> {
  const written = abortable(writeOutput(render(batch.messages.slice(0, count))), giveUp);

  if (!(await extendDuring(batch, written))) {
    return false;
  }

  if (!(await abortable(batch.ack(count), giveUp).catch(() => false))) {
    printWarning(`The broker did not confirm ${countOf(count, 'printed message')}, which may come again.`);
  }

  return true;
}

function join(client: Client, read: GroupRead): AsyncIterableIterator<DeliveredBatch> {
  const { topic, name } = read;
  let lastState: SubscriptionState | undefined;

  return client
    .subscribe(topic, name, {
      create: creationOf(read),
      stopAtEnd: read.stopAtEnd,
      batchSize: Math.min(read.count, MESSAGES_PER_WRITE),
      memberName: `consume-${process.pid}@${hostname().slice(0, 200)}`,
      onAssignment({ state }) {
        if (state !== lastState) {
          warnIfIdle({ topic, name, state });
        }

        lastState = state;
      },
    })
    .relayedBatches();
}

/** Rejects if the signal ends it. However it ends, the member leaves, and what it has not printed is not charged. */
export async function printAsMember(client: Client, read: GroupRead): Promise<void> {
  const { settings, render, signal } = read;

  if (Object.values(settings).some((value) => value !== undefined)) {
    await createOrCompare(client, read);
  }

  const batches = join(client, read);
  const giveUp = new AbortController();
  const stopListening = onAbort(signal, () => setTimeout(() => giveUp.abort(), FINISH_PATIENCE_MS).unref());
  let remaining = read.count;

  try {
    // Asking for a batch acknowledges the one before, so that is done only once all of it is printed.
    while (remaining > 0) {
      signal.throwIfAborted();

      const next = await abortable(batches.next(), signal);

      if (next.done) {
        return;
      }

      const count = Math.min(next.value.messages.length, remaining);

      if (!(await printAndAck(next.value, count, render, giveUp.signal))) {
        return;
      }

      remaining -= count;
    }
  } finally {
    stopListening();
    await batches.return?.();
  }
}
