// Runs a member's handlers: so many at once, in the order that each delivery demands, and in turns, so that a long
// delivery starves neither the others nor the connection.

import { Queue } from '../../base/queue.js';
import type { Range } from '../../base/range-set.js';
import { Condition } from '../../base/wait.js';
import type { Clock, Timer } from '../../env/clock.js';
import { Order } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveredBatch } from './delivered-batch.js';
import type { DeliveredMessage } from './delivered-message.js';
import type { Delivery } from './delivery.js';

const TURN_MS = 20;

export type Handler =
  | { readonly eachMessage: (message: DeliveredMessage) => unknown }
  | { readonly eachBatch: (batch: DeliveredBatch) => unknown };

export interface PoolOptions {
  readonly handler: Handler;
  readonly concurrency: number;

  /** How many overdue handlers may give up their places to others. */
  readonly maxAbandoned: number;

  /** Called when the first handler becomes overdue, and when the last has returned. */
  readonly onStall: () => void;
}

/** Calls of the handler that must follow one another. */
interface Task {
  readonly delivery: Delivery;
  readonly steps: Queue<Range>;

  /** The step that a handler has now. */
  current?: Range | undefined;

  /** Runs from a recall, after which the broker keeps no deadline for it. */
  timer?: Timer;
}

export class HandlerPool {
  /** The deliveries that the broker lets a member hold bound these. */
  private readonly queued = new Queue<Task>();

  /** Those that have a place. */
  private readonly running = new Set<Task>();

  /** Those whose handlers are at work past their deadline, with a place or without. */
  private readonly overdue = new Set<Task>();

  /** These wait for a handler that is still at work on a recalled delivery of their partition. */
  private blocked: Delivery[] = [];
  private readonly changed = new Condition();
  private isStopping = false;

  constructor(
    private readonly clock: Clock,
    private readonly options: PoolOptions,
  ) {}

  get isStalled(): boolean {
    return this.overdue.size > 0;
  }

  /** The messages of a delivery that handlers have now. */
  inHand(delivery: Delivery): Range[] {
    return this.atWorkOn(delivery).flatMap(({ current }) => current ?? []);
  }

  add(delivery: Delivery): void {
    if (
      [...this.running].some(({ delivery: other }) => other.isRecalled && other.source === delivery.source)
    ) {
      this.blocked.push(delivery);
    } else {
      this.tasksOf(delivery).forEach((task) => this.queued.push(task));
      this.startTasks();
    }
  }

  /** Its handlers are overdue once this time has passed. */
  noteRecall(delivery: Delivery, timeLeftMs: number): void {
    for (const task of this.atWorkOn(delivery)) {
      if (timeLeftMs === 0) {
        this.giveUpOn(task);
      } else if (!this.isStopping) {
        task.timer = this.clock.after(timeLeftMs, () => this.giveUpOn(task));
      }
    }
  }

  /** Starts nothing more, and resolves once every handler has returned or is overdue. */
  drain(signal: AbortSignal): Promise<void> {
    this.isStopping = true;
    this.running.forEach(({ timer }) => timer?.cancel());

    return this.changed.until(() => [...this.running].every((task) => this.overdue.has(task)), signal);
  }

  private atWorkOn(delivery: Delivery): Task[] {
    return [...this.running].filter((task) => task.delivery === delivery && task.current);
  }

  private tasksOf(delivery: Delivery): Task[] {
    const { handler, concurrency } = this.options;
    const tasks = new Map<unknown, Task>();
    const isOneTask = 'eachBatch' in handler || concurrency === 1 || delivery.order === Order.PARTITION;
    const steps =
      'eachBatch' in handler
        ? delivery.runs
        : Array.from({ length: delivery.size }, (_, start) => ({ start, end: start + 1 }));

    for (const step of steps) {
      const key = isOneTask
        ? ''
        : ((delivery.order === Order.KEY ? delivery.keyAt(step.start) : undefined) ?? step);
      const task = tasks.get(key) ?? { delivery, steps: new Queue() };

      task.steps.push(step);
      tasks.set(key, task);
    }

    return [...tasks.values()];
  }

  private startTasks(): void {
    while (!this.isStopping && this.running.size < this.options.concurrency && this.queued.length > 0) {
      const task = this.queued.shift() as Task;

      if (task.delivery.unsettled.size > 0) {
        this.running.add(task);
        void this.takeTurn(task);
      }
    }
  }

  private async takeTurn(task: Task): Promise<void> {
    const { clock } = this;
    const { delivery, steps } = task;
    const endMs = clock.monotonicMs() + TURN_MS;

    while (steps.length > 0 && !this.isStopping && clock.monotonicMs() < endMs) {
      const { start, end } = steps.shift() as Range;

      // In key order, an earlier failure may have taken messages out of the middle of a batch.
      for (
        let step = delivery.firstUnsettled(start, end);
        step && !this.isStopping;
        step = delivery.firstUnsettled(step.end, end)
      ) {
        task.current = step;
        await this.handle(delivery, step);
        task.current = undefined;
      }
    }

    task.timer?.cancel();

    if (this.overdue.delete(task) && !this.isStalled) {
      this.options.onStall();
    }

    // Handlers that never wait would otherwise keep the event loop to themselves.
    await new Promise<void>((resolve) => clock.defer(resolve));

    if (steps.length > 0) {
      this.queued.push(task);
    }

    this.freePlaceOf(task);
  }

  private async handle(delivery: Delivery, step: Range): Promise<void> {
    const { handler } = this.options;

    try {
      await ('eachBatch' in handler
        ? handler.eachBatch(new DeliveredBatch(delivery, step))
        : handler.eachMessage(delivery.messageAt(step.start)));
      delivery.ack(step);
    } catch (error) {
      delivery.fail(step, error);
    }
  }

  private giveUpOn(task: Task): void {
    const { maxAbandoned, onStall } = this.options;

    if (this.overdue.add(task).size === 1) {
      onStall();
    }

    if (this.overdue.size <= maxAbandoned) {
      this.freePlaceOf(task);
    }

    this.changed.notify();
  }

  private freePlaceOf(task: Task): void {
    const { blocked } = this;

    this.running.delete(task);
    this.blocked = [];
    blocked.filter(({ unsettled }) => unsettled.size > 0).forEach((delivery) => this.add(delivery));
    this.startTasks();
    this.changed.notify();
  }
}
