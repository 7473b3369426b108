// `POST /v1/topics/TOPIC/subscriptions/NAME/pull`, `/ack` and `/nack`: a subscription in plain JSON, for a program that has only `fetch`.

import type { OutgoingHttpHeaders } from 'node:http';
import type { FastifyInstance } from 'fastify';
import { asBuffer } from '../../base/bytes.js';
import { onAbort } from '../../base/wait.js';
import type { BrokerApi } from '../../broker/rpc/broker-api.js';
import type { RawPulledDelivery } from '../../gen/towpath/internal/v1/raw_pb.js';
import { type Method, methods } from '../../protocol/methods.js';
import { MAX_PLAIN_REQUEST_BYTES } from '../../protocol/request-bounds.js';
import { weightOfBatches } from '../../record/select.js';
import { decodeRequest } from '../dispatch.js';
import { ResponseWriter } from '../traffic/response-writer.js';
import type { BodyLimit, HttpCalls } from './calls.js';
import { bytesFromJson } from './json-reader.js';
import { chunksOf, messagePiecesOf } from './message-pieces.js';

const PATH = '/v1/topics/:topic/subscriptions/:subscription';
const LIMIT: BodyLimit = { maxBytes: MAX_PLAIN_REQUEST_BYTES, reason: 'BATCH_TOO_LARGE' };

interface Route {
  readonly Params: { readonly topic: string; readonly subscription: string };
}

function* answerPieces(deliveries: readonly RawPulledDelivery[]): Generator<string, void> {
  let separator = '';

  yield '{"messages":[';

  for (const { batches, receipts, attempt } of deliveries) {
    const unused = receipts.values();
    const firstMembers = (): string => `"receipt":"${unused.next().value}","attempt":${attempt},`;

    for (const batch of batches) {
      for (const { pieces } of messagePiecesOf(batch, firstMembers)) {
        yield separator;
        yield* pieces;
        separator = ',';
      }
    }
  }

  yield ']}';
}

export function addPullRoutes(app: FastifyInstance, api: Promise<BrokerApi>, calls: HttpCalls): void {
  /** The body is the method's request in JSON, whatever its content type says, and the path gives the names. */
  async function requestOf<Request>(
    method: Method<Request, unknown>,
    body: Buffer,
    names: Route['Params'],
  ): Promise<Request> {
    const bytes = await bytesFromJson(method.request.schema, body, calls.traffic.turns);

    return { ...decodeRequest(method, asBuffer(bytes)), ...names };
  }

  app.post<Route>(`${PATH}/pull`, ({ raw, params }, reply) =>
    calls.run(raw, LIMIT, async (call, body) => {
      const request = await requestOf(methods.pull, body, params);

      call.releaseRequest();

      const { deliveries } = await (await api).pull(call, request);
      const heldBytes = weightOfBatches(deliveries.flatMap(({ batches }) => batches));
      const response = reply.hijack().raw;
      const writer = new ResponseWriter(calls.traffic, response, () => raw.socket.destroy());

      onAbort(call.signal, () => writer.close());
      response.writeHead(200, {
        ...(reply.getHeaders() as OutgoingHttpHeaders),
        'content-type': 'application/json; charset=utf-8',
      });
      await writer.writeAndWait({ heldBytes, content: chunksOf(answerPieces(deliveries)) });
      response.end();
    }),
  );

  app.post<Route>(`${PATH}/ack`, ({ raw, params }) =>
    calls.run(raw, LIMIT, async (call, body) => {
      await (await api).ack(call, await requestOf(methods.ack, body, params));

      return {};
    }),
  );

  app.post<Route>(`${PATH}/nack`, ({ raw, params }) =>
    calls.run(raw, LIMIT, async (call, body) => {
      await (await api).nack(call, await requestOf(methods.nack, body, params));

      return {};
    }),
  );
}
