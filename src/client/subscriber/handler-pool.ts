// Runs a member's handlers: so many at once, in the order that each delivery demands, and in turns, so that a long
// delivery starves neither the others nor the connection.

import { Queue } from '../../base/queue.js';
import type { Range } from '../../base/range-set.js';
import { Condition } from '../../base/wait.js';
import type { Clock, Timer } from '../../env/clock.js';
import { Order } from '../../gen/towpath/v1/broker_pb.js';
import type { Fault } from '../schema/check-json.js';
import type { StandardSchema } from '../schema/standard-schema.js';
import { openTelemetry, type OpenTelemetry } from '../telemetry/open-telemetry.js';
import { ProcessSpan } from '../telemetry/process-span.js';
import { DeliveredBatch } from './delivered-batch.js';
import type { DeliveredMessage } from './delivered-message.js';
import { type Delivery, reasonOf } from './delivery.js';

const TURN_MS = 20;

export type Handler =
  | { readonly eachMessage: (message: DeliveredMessage) => unknown }
  | { readonly eachBatch: (batch: DeliveredBatch) => unknown };

export interface PoolOptions {
  readonly subscription: string;
  readonly handler: Handler;
  readonly schema: StandardSchema | undefined;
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

  /** What is left of a step behind a message that did not fit the schema. It comes before the other steps. */
  rest?: Range | undefined;

  /** The step that a handler or the schema has now. */
  current?: Range | undefined;

  /** Of the handler's call, if the application has OpenTelemetry. */
  span?: ProcessSpan | undefined;

  /** Runs from a recall, after which the broker keeps no deadline for it. */
  timer?: Timer;
}

function hasWork({ steps, rest }: Task): boolean {
  return steps.length > 0 || rest !== undefined;
}

function isAtWorkOn({ current }: Task, position: number): boolean {
  return current !== undefined && current.start <= position && position < current.end;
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

  /** For the handlers that have not returned when the member has gone. That of a loop which was left never does. */
  endSpans(): void {
    [...this.running, ...this.overdue].forEach(({ span }) => span?.end());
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
    const { schema } = this.options;
    const { delivery, steps } = task;
    const endMs = clock.monotonicMs() + TURN_MS;

    while (hasWork(task) && !this.isStopping && clock.monotonicMs() < endMs) {
      const next = task.rest ?? (steps.shift() as Range);
      const fault = schema && (await this.parse(task, next, schema));
      const end = fault?.place ?? next.end;

      // In key order, an earlier failure may have taken messages out of the middle of a batch.
      for (
        let step = delivery.firstUnsettled(next.start, end);
        step && !this.isStopping;
        step = delivery.firstUnsettled(step.end, end)
      ) {
        task.current = step;
        await this.handle(task, step);
        task.current = undefined;
      }

      if (fault !== undefined && !this.isStopping) {
        this.refuse(delivery, fault);
      }
    }

    task.timer?.cancel();

    if (this.overdue.delete(task) && !this.isStalled) {
      this.options.onStall();
    }

    // Handlers that never wait would otherwise keep the event loop to themselves.
    await new Promise<void>((resolve) => clock.defer(resolve));

    if (hasWork(task)) {
      this.queued.push(task);
    }

    this.freePlaceOf(task);
  }

  private async parse(task: Task, step: Range, schema: StandardSchema): Promise<Fault | undefined> {
    task.current = step;

    const fault = await task.delivery.parse(schema, step);

    task.current = undefined;
    task.rest = fault && fault.place + 1 < step.end ? { start: fault.place + 1, end: step.end } : undefined;

    return fault;
  }

  /** The message fails alone, once those before it have been handled. If they failed, it may have been given back. */
  private refuse(delivery: Delivery, { place, error }: Fault): void {
    const range = { start: place, end: place + 1 };
    const telemetry = openTelemetry();

    if (telemetry !== undefined && delivery.firstUnsettled(range.start, range.end)) {
      const span = new ProcessSpan(telemetry, this.options.subscription, delivery.messageAt(place));

      span.fail(error, error.message);
      span.end();
    }

    delivery.fail(range, error);
  }

  private async handle(task: Task, step: Range): Promise<void> {
    const { handler } = this.options;
    const { delivery } = task;
    const telemetry = openTelemetry();

    try {
      const item =
        'eachBatch' in handler ? new DeliveredBatch(delivery, step) : delivery.messageAt(step.start);

      await (telemetry === undefined ? this.call(item) : this.callInSpan(telemetry, task, item));
      delivery.ack(step);
    } catch (error) {
      // The throw counts on the span even if the messages were settled or recalled before it.
      task.span?.fail(error, reasonOf(error));
      delivery.fail(step, error);
    }

    task.span?.end();
    task.span = undefined;
  }

  private call(item: DeliveredMessage | DeliveredBatch): unknown {
    const { handler } = this.options;

    return 'eachBatch' in handler
      ? handler.eachBatch(item as DeliveredBatch)
      : handler.eachMessage(item as DeliveredMessage);
  }

  private callInSpan(telemetry: OpenTelemetry, task: Task, item: DeliveredMessage | DeliveredBatch): unknown {
    const { delivery } = task;

    delivery.spanAt ??= (position) =>
      [...this.running, ...this.overdue].find(
        (each) => each.delivery === delivery && isAtWorkOn(each, position),
      )?.span;
    task.span = new ProcessSpan(telemetry, this.options.subscription, item);

    return task.span.run(() => this.call(item));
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
