// `GET /metrics`. It names every topic and subscription, so with access control on it is for an admin, or for a
// scraper with a token of its own that opens nothing else.

import { createHash, timingSafeEqual } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import type { FastifyInstance } from 'fastify';
import { TowpathError } from '../../base/error.js';
import { isClosed, type Stage } from '../../base/protection.js';
import type { BrokerApi } from '../../broker/rpc/broker-api.js';
import type { Call } from '../../broker/rpc/call.js';
import { GetCallerRequestSchema } from '../../gen/towpath/v1/access_pb.js';
import type { BodyLimit, HttpCalls } from './calls.js';
import type { Metrics } from '../metrics.js';
import type { UnprotectedClients } from '../unprotected-clients.js';

const NO_BODY: BodyLimit = { maxBytes: 0, reason: 'BATCH_TOO_LARGE' };

const REFUSAL =
  'The metrics are for admins, and for scrapers with the token in --metrics-token-file. Give that token.';

export interface MetricsOptions {
  readonly metrics: Metrics;
  readonly metricsToken?: string | undefined;
  readonly accessControl: Stage;
  readonly unprotected: UnprotectedClients;

  /** False while the node opens its data, or waits to join. */
  readonly hasStarted: () => boolean;
}

function isSame(left: string, right: string): boolean {
  const hashOf = (text: string): Buffer => createHash('sha256').update(text).digest();

  return timingSafeEqual(hashOf(left), hashOf(right));
}

async function checkScraper(
  api: Promise<BrokerApi>,
  call: Call,
  { metricsToken, accessControl, hasStarted }: MetricsOptions,
): Promise<void> {
  const isChecked = accessControl === 'optional' ? call.token !== undefined : isClosed(accessControl);

  if (metricsToken === undefined ? !isChecked : isSame(call.token ?? '', metricsToken)) {
    return;
  }

  if (!isChecked) {
    throw new TowpathError('UNAUTHENTICATED', REFUSAL);
  }

  if (!hasStarted()) {
    throw new TowpathError(
      'UNAVAILABLE',
      'The node is starting or waiting to join, and cannot tell an admin yet. Give the token in --metrics-token-file.',
    );
  }

  const { admin } = await (await api).getCaller(call, create(GetCallerRequestSchema));

  if (!admin) {
    throw new TowpathError('PERMISSION_DENIED', REFUSAL);
  }
}

export function addMetricsRoute(
  app: FastifyInstance,
  api: Promise<BrokerApi>,
  calls: HttpCalls,
  options: MetricsOptions,
): void {
  const { metrics, accessControl, unprotected } = options;

  app.get('/metrics', async ({ raw }, reply) => {
    await calls.run(raw, NO_BODY, async (call) => {
      await checkScraper(api, call, options);

      if (accessControl === 'optional' && call.token === undefined) {
        unprotected.enter('access-control', raw.socket.remoteAddress ?? '', 'metrics')();
      }
    });

    return reply.type(metrics.contentType).send(await metrics.scrape());
  });
}
