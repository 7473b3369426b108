// `GET /v1/topics/NAME/messages`: a Read as server-sent events, for web pages and for curl.

import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { create, type MessageInitShape } from '@bufbuild/protobuf';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { quote, TowpathError } from '../../base/error.js';
import { checkTopicName } from '../../base/topic-name.js';
import { parseDuration } from '../../base/units.js';
import type { BrokerApi } from '../../broker/rpc/broker-api.js';
import type { Logger } from '../../env/logger.js';
import {
  Edge,
  type PositionSchema,
  type ReadRequest,
  ReadRequestSchema,
} from '../../gen/towpath/v1/broker_pb.js';
import { noteFailure } from '../dispatch.js';
import type { BodyLimit, HttpCalls } from './calls.js';
import { HttpError } from './errors.js';
import { EventId } from './event-id.js';
import { endWithError, EventStream } from './event-stream.js';
import { instantOf, partitionOf, queryOf } from './query.js';

const PATH = '/v1/topics/:topic/messages';
const NO_BODY: BodyLimit = { maxBytes: 0, reason: 'BATCH_TOO_LARGE' };
const PARAMETERS = ['from', 'partition', 'tag', 'lastEventId'];

/** Each keeps one of the port's 1,024 connections, and health checks, the console and other calls need the rest. */
const MAX_STREAMS = 768;

type Start = NonNullable<MessageInitShape<typeof PositionSchema>['at']>;

/** As `consume --offset`. The `@` may be left out wherever the rest cannot be an offset. */
function startOf(text: string, nowMs: number): Start {
  if (text === 'start' || text === 'end') {
    return { case: 'edge', value: text === 'start' ? Edge.START : Edge.END };
  }

  if (/^\d{1,15}$/.test(text)) {
    return { case: 'offset', value: BigInt(text) };
  }

  // A query turns a plus sign into a space.
  const [, sign, distance = ''] = /^@?([-+ ])([\d.]+[a-z].*)$/i.exec(text) ?? [];
  const timeMs =
    sign === undefined
      ? instantOf(text.replace(/^@/, ''))
      : nowMs + (sign === '-' ? -1 : 1) * parseDuration(distance);

  if (timeMs === undefined) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `from cannot be ${quote(text)}. Write start, end, an offset, or @ and a time: with its zone, as in ` +
        '@2027-03-01T09:30:00Z, or from now, as in @-15m.',
    );
  }

  return { case: 'timeMs', value: BigInt(Math.round(timeMs)) };
}

function planOf(request: IncomingMessage, name: string, nowMs: number): { read: ReadRequest; id: EventId } {
  const topic = checkTopicName(name);
  const query = queryOf(request, PARAMETERS);
  const partition = partitionOf(query.get('partition'));
  const at = startOf(query.get('from') ?? 'start', nowMs);
  const id = new EventId(topic, partition, at.case === 'timeMs' || at.value === Edge.START);

  // A browser reconnects with the URL that it began with, so the header is the later of the two.
  const lastId = String(request.headers['last-event-id'] ?? '') || query.get('lastEventId');

  const read = create(ReadRequestSchema, {
    topic,
    partitions: partition === undefined ? [] : [partition],
    tags: query.getAll('tag'),
    ...(lastId ? { resume: true, cursors: id.resume(lastId) } : { from: { at } }),
  });

  return { read, id };
}

class FollowRoute {
  private streamCount = 0;

  constructor(
    private readonly api: Promise<BrokerApi>,
    private readonly calls: HttpCalls,
    private readonly logger: Logger,
  ) {}

  async handle(request: IncomingMessage, topic: string, reply: FastifyReply): Promise<void> {
    if (!/\btext\/event-stream\b/i.test(request.headers.accept ?? '')) {
      throw new HttpError(
        406,
        'INVALID_ARGUMENT',
        'A GET follows the topic as server-sent events. Send "Accept: text/event-stream", or use POST to publish.',
      );
    }

    const { read, id } = planOf(request, topic, this.calls.traffic.clock.wallMs());

    const takeOver = (): void => {
      for (const [name, value] of Object.entries(reply.hijack().getHeaders() as OutgoingHttpHeaders)) {
        reply.raw.setHeader(name, value ?? '');
      }
    };

    try {
      await this.follow(
        request,
        read,
        (signal) => new EventStream(this.calls.traffic, reply.raw, id, takeOver, signal),
      );
    } catch (thrown) {
      const error = TowpathError.from(thrown);

      // EventSource gives up for good at any status but 200, which must not happen because it came back in a failover.
      if (!reply.raw.headersSent) {
        if (!read.resume || !error.retryable) {
          throw error;
        }

        takeOver();
      }

      noteFailure(this.logger, PATH, error);
      endWithError(reply.raw, error);
    }
  }

  /** It ends only by failing. */
  private async follow(
    request: IncomingMessage,
    read: ReadRequest,
    streamOf: (signal: AbortSignal) => EventStream,
  ): Promise<void> {
    if (this.streamCount >= MAX_STREAMS) {
      throw new TowpathError(
        'BUSY',
        `The node serves ${MAX_STREAMS} event streams already. Use another node.`,
      );
    }

    this.streamCount += 1;

    try {
      await this.calls.run(request, NO_BODY, async (call) => {
        const stream = streamOf(call.signal);

        call.releaseRequest();
        await (await this.api).read(call, read, stream).finally(() => stream.finish());
      });
    } finally {
      this.streamCount -= 1;
    }
  }
}

export function addFollowRoute(
  app: FastifyInstance,
  api: Promise<BrokerApi>,
  calls: HttpCalls,
  logger: Logger,
): void {
  const route = new FollowRoute(api, calls, logger);

  // A HEAD would read for ever, and send nothing.
  app.get<{ Params: { topic: string } }>(PATH, { exposeHeadRoute: false }, ({ raw, params }, reply) =>
    route.handle(raw, params.topic, reply),
  );
}
