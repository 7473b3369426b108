// Runs a member's handlers: so many at once, in the order that each delivery demands, and in turns, so that a long
// delivery starves neither the others nor the connection.

import { Queue } from '../base/queue.js';
import type { Range } from '../base/range-set.js';
import { Condition } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import { Order } from '../gen/towpath/v1/broker_pb.js';
import { DeliveredBatch, type DeliveredMessage } from './delivered-message.js';
import type { Delivery } from './delivery.js';

const TURN_MS = 20;

export type Handler =
  | { readonly eachMessage: (message: DeliveredMessage) => unknown }
  | { readonly eachBatch: (batch: DeliveredBatch) => unknown };

/** Calls of the handler that must follow one another. */
interface Task {
  readonly delivery: Delivery;
  readonly steps: Queue<Range>;

  /** The step that a handler has now. */
  current?: Range | undefined;
  turn?: Promise<void>;
}

export class HandlerPool {
  /** The deliveries that the broker lets a member hold bound these. */
  private readonly queued = new Queue<Task>();
  private readonly running = new Set<Task>();

  /** These wait for a handler that is still at work on a recalled delivery of their partition. */
  private blocked: Delivery[] = [];
  private readonly taskEnded = new Condition();
  private isStopping = false;

  constructor(
    private readonly clock: Clock,
    private readonly handler: Handler,
    private readonly concurrency: number,
  ) {}

  /** Whether a handler is at work that no deadline covers any more. It may have hung. */
  get hasUnwatchedHandler(): boolean {
    return this.unwatched().length > 0;
  }

  /** The messages of a delivery that handlers have now. */
  inHand(delivery: Delivery): Range[] {
    return [...this.running].flatMap((task) =>
      task.delivery === delivery && task.current ? [task.current] : [],
    );
  }

  add(delivery: Delivery): void {
    const isBlocked = [...this.running].some(
      ({ delivery: other }) => other.isRecalled && other.source === delivery.source,
    );

    if (isBlocked) {
      this.blocked.push(delivery);
    } else {
      this.tasksOf(delivery).forEach((task) => this.queued.push(task));
      this.startTasks();
    }
  }

  /**
   * After a missed deadline: stops waiting for the handlers whose messages are gone, and frees their places. It calls
   * back once they have returned after all.
   */
  abandonHung(onReturn: () => void): void {
    const hung = this.unwatched();

    void Promise.all(hung.flatMap(({ turn }) => turn ?? [])).then(onReturn);
    hung.forEach((task) => this.end(task));
  }

  /** Starts nothing more, and resolves once the handlers at work have returned. */
  drain(signal: AbortSignal): Promise<void> {
    this.isStopping = true;

    return this.taskEnded.until(() => this.running.size === 0, signal);
  }

  private unwatched(): Task[] {
    return [...this.running].filter(({ delivery, current }) => current && delivery.unsettled.size === 0);
  }

  private tasksOf(delivery: Delivery): Task[] {
    const tasks = new Map<unknown, Task>();
    const isOneTask =
      'eachBatch' in this.handler || this.concurrency === 1 || delivery.order === Order.PARTITION;
    const steps =
      'eachBatch' in this.handler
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
    while (!this.isStopping && this.running.size < this.concurrency && this.queued.length > 0) {
      const task = this.queued.shift() as Task;

      if (task.delivery.unsettled.size > 0) {
        this.running.add(task);
        task.turn = this.takeTurn(task);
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

    // Handlers that never wait would otherwise keep the event loop to themselves.
    await new Promise<void>((resolve) => clock.defer(resolve));

    if (steps.length > 0) {
      this.queued.push(task);
    }

    this.end(task);
  }

  private async handle(delivery: Delivery, step: Range): Promise<void> {
    const { handler } = this;

    try {
      await ('eachBatch' in handler
        ? handler.eachBatch(new DeliveredBatch(delivery, step))
        : handler.eachMessage(delivery.messageAt(step.start)));
      delivery.ack(step);
    } catch (error) {
      delivery.fail(step, error);
    }
  }

  private end(task: Task): void {
    const { blocked } = this;

    this.running.delete(task);
    this.blocked = [];
    blocked.filter(({ unsettled }) => unsettled.size > 0).forEach((delivery) => this.add(delivery));
    this.startTasks();
    this.taskEnded.notify();
  }
}
