// Signs the console in and out. These are the broker's own calls, but the token goes into a cookie and not to the page.

import { create } from '@bufbuild/protobuf';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { TowpathError } from '../../base/error.js';
import { isClosed, type Stage } from '../../base/protection.js';
import { KIB } from '../../base/units.js';
import type { BrokerApi } from '../../broker/rpc/broker-api.js';
import type { Call } from '../../broker/rpc/call.js';
import {
  GetCallerRequestSchema,
  SignInRequestSchema,
  SignOutRequestSchema,
} from '../../gen/towpath/v1/access_pb.js';
import type { BodyLimit, HttpCalls } from './calls.js';
import { isFromOwnPage } from './guard.js';
import { sessionCookie, sessionOf } from './session-cookie.js';

const LIMIT: BodyLimit = { maxBytes: KIB, reason: 'BATCH_TOO_LARGE' };

async function onRequest({ raw }: FastifyRequest): Promise<void> {
  if (!isFromOwnPage(raw)) {
    throw new TowpathError(
      'PERMISSION_DENIED',
      "This route is for the node's own console. From a program, call towpath.v1.AccessService.",
    );
  }
}

function isUnauthenticated(error: unknown): boolean {
  return error instanceof TowpathError && error.reason === 'UNAUTHENTICATED';
}

export function addSessionRoutes(
  app: FastifyInstance,
  api: Promise<BrokerApi>,
  calls: HttpCalls,
  accessControl: Stage,
): void {
  const withoutSession = { needsSignIn: isClosed(accessControl) };
  const run = <T>(
    { raw }: FastifyRequest,
    serve: (broker: BrokerApi, call: Call) => Promise<T>,
  ): Promise<T> => calls.run(raw, LIMIT, async (call) => serve(await api, call));

  // A visitor who has yet to sign in has been refused nothing, and so leaves no denial in the audit log.
  app.post('/console/session', { onRequest }, async (request, reply) => {
    if (accessControl === 'off' || sessionOf(request.raw) === undefined) {
      return withoutSession;
    }

    try {
      await run(request, (broker, call) => broker.getCaller(call, create(GetCallerRequestSchema)));

      return { needsSignIn: false };
    } catch (error) {
      if (!isUnauthenticated(error)) {
        throw error;
      }

      return reply.header('set-cookie', sessionCookie(request.raw, '', 0)).send(withoutSession);
    }
  });

  app.post('/console/sign-in', { onRequest }, async (request, reply) => {
    const { token, expireTimeMs } = await run(request, (broker, call) =>
      broker.signIn(call, create(SignInRequestSchema)),
    );

    return reply
      .header('set-cookie', sessionCookie(request.raw, token, Number(expireTimeMs) - Date.now()))
      .send({});
  });

  // Without a quorum the session cannot be ended, but the browser must still forget it.
  app.post('/console/sign-out', { onRequest }, async (request, reply) => {
    const ended = await run(request, (broker, call) =>
      broker.signOut(call, create(SignOutRequestSchema)),
    ).then(() => true, isUnauthenticated);

    return reply.header('set-cookie', sessionCookie(request.raw, '', 0)).send({ ended });
  });
}
