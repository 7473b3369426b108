// The span of one call of a subscriber's handler.

import type { Context, Span } from '@opentelemetry/api';
import type { Message, MessageBatch } from '../message.js';
import {
  EMPTY_CONTEXT,
  extract,
  linksTo,
  type OpenTelemetry,
  recordFailure,
  SPAN_KINDS,
  startSpan,
} from './open-telemetry.js';

export class ProcessSpan {
  private readonly span: Span;
  private readonly context: Context;
  private hasFailed = false;
  private hasEnded = false;

  /** A message continues its own trace. A batch has many, so it begins a new one that links to them. */
  constructor(
    private readonly telemetry: OpenTelemetry,
    subscription: string,
    item: Message<unknown> | MessageBatch<unknown>,
  ) {
    const isBatch = 'messages' in item;
    const attributes = {
      'messaging.consumer.group.name': subscription,
      'messaging.destination.subscription.name': subscription,
      'messaging.destination.partition.id': String(item.partition),
      ...(isBatch
        ? { 'messaging.batch.message_count': item.messages.length }
        : { 'messaging.message.id': item.id }),
    };
    const { span, context } = startSpan(
      telemetry,
      'process',
      item.topic,
      { kind: SPAN_KINDS.consumer, attributes, links: linksTo(telemetry, isBatch ? item.messages : [item]) },
      isBatch ? EMPTY_CONTEXT : extract(telemetry, item.headers),
    );

    this.span = span;
    this.context = context;
  }

  /** The span is the active one in the work, and in all that the work awaits. */
  run<T>(work: () => T): T {
    const { context: manager } = this.telemetry;

    return manager === undefined ? work() : manager.with(this.context, work);
  }

  /** Only the first failure counts, as it does for the attempt. */
  fail(error: unknown, message: string): void {
    if (!this.hasFailed && !this.hasEnded) {
      this.hasFailed = true;
      recordFailure(this.span, error, message);
    }
  }

  end(): void {
    if (!this.hasEnded) {
      this.hasEnded = true;
      this.span.end();
    }
  }
}
