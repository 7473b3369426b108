// The application's OpenTelemetry, if it has one.
//
// Every copy of @opentelemetry/api 1.x in a process, bundled or not, keeps what the application has registered in one
// global, and a context's span under one shared symbol. Reading those needs no import, so the package may be absent.

import type {
  Context,
  ContextManager,
  Span,
  SpanContext,
  SpanOptions,
  TextMapGetter,
  TextMapPropagator,
  TracerProvider,
} from '@opentelemetry/api';
import { asBuffer } from '../../base/bytes.js';
import type { HeaderInput } from '../../record/encode.js';
import { findHeader } from '../message.js';

const REGISTRY = Symbol.for('opentelemetry.js.api.1');
const SPAN = Symbol.for('OpenTelemetry Context Key SPAN');

/** The API's `SpanKind` and `SpanStatusCode.ERROR`. */
export const SPAN_KINDS = { client: 2, producer: 3, consumer: 4 } as const;
const STATUS_ERROR = 2;

/** As many as OpenTelemetry keeps by default. */
const MAX_LINKS = 128;

export interface OpenTelemetry {
  readonly trace: TracerProvider;
  readonly context?: ContextManager;
  readonly propagation?: TextMapPropagator;
}

type Headers = readonly HeaderInput[];

const HEADER_GETTER: TextMapGetter<Headers> = {
  keys: (headers) => headers.map(([name]) => name),
  get(headers, name) {
    const value = findHeader(headers, name) ?? undefined;

    return value instanceof Uint8Array ? asBuffer(value).toString() : value;
  },
};

function contextOf(values: ReadonlyMap<symbol, unknown>): Context {
  return {
    getValue: (key) => values.get(key),
    setValue: (key, value) => contextOf(new Map(values).set(key, value)),
    deleteValue: (key) => contextOf(new Map(values).set(key, undefined)),
  };
}

export const EMPTY_CONTEXT = contextOf(new Map());

/** It is asked for each time, since an application may register after it has connected. It allocates nothing. */
export function openTelemetry(): OpenTelemetry | undefined {
  const registry = (globalThis as { [REGISTRY]?: Partial<OpenTelemetry> })[REGISTRY];

  return registry?.trace === undefined ? undefined : (registry as OpenTelemetry);
}

export function spanIn(context: Context): SpanContext | undefined {
  return (context.getValue(SPAN) as Span | undefined)?.spanContext();
}

/** What a message's headers say of the trace that it was sent in. */
export function extract({ propagation }: OpenTelemetry, headers: Headers): Context {
  return (
    (headers.length > 0 ? propagation?.extract(EMPTY_CONTEXT, headers, HEADER_GETTER) : undefined) ??
    EMPTY_CONTEXT
  );
}

/** The headers that carry a context. */
export function inject({ propagation }: OpenTelemetry, context: Context): Headers {
  const headers = new Map<string, string>();

  propagation?.inject(context, headers, { set: (_carrier, name, value) => headers.set(name, value) });

  return [...headers];
}

/** One link for each span that these messages were sent in. */
export function linksTo(
  telemetry: OpenTelemetry,
  messages: readonly { readonly headers: Headers }[],
): { context: SpanContext }[] {
  const links = new Map<string, { context: SpanContext }>();

  for (const { headers } of messages) {
    const context = spanIn(extract(telemetry, headers));

    if (context !== undefined && links.set(context.spanId, { context }).size === MAX_LINKS) {
      break;
    }
  }

  return [...links.values()];
}

/** A span with the name and the attributes that the messaging conventions give every operation, and its context. */
export function startSpan(
  { trace }: OpenTelemetry,
  operation: 'send' | 'process',
  topic: string,
  options: SpanOptions,
  parent: Context,
): { span: Span; context: Context } {
  const attributes = {
    'messaging.system': 'towpath',
    'messaging.operation.name': operation,
    'messaging.operation.type': operation,
    'messaging.destination.name': topic,
    ...options.attributes,
  };
  const span = trace
    .getTracer('towpath')
    .startSpan(`${operation} ${topic}`, { ...options, attributes }, parent);

  return { span, context: parent.setValue(SPAN, span) };
}

/** A handler may throw anything, so its caller gives the words. */
export function recordFailure(span: Span, error: unknown, message: string): void {
  const { name, reason, stack } = Object(error) as Record<string, unknown>;
  const kind = name === 'TowpathError' ? reason : name;
  const type = typeof kind === 'string' && kind !== '' ? kind : '_OTHER';

  span.recordException({ name: type, message, stack: typeof stack === 'string' ? stack : undefined });
  span.setAttribute('error.type', type);
  span.setStatus({ code: STATUS_ERROR, message });
}
