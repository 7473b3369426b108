// The calls for applications. A secret is hashed here, and goes no further.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { SECRET_SALTING, storableVerifier } from '../../access/scram.js';
import { hashOf, newKey, newSecret } from '../../access/secrets.js';
import { isReserved } from '../../base/topic-name.js';
import type { Clock } from '../../env/clock.js';
import type { Env } from '../../env/env.js';
import type { StoredApplicationSchema } from '../../gen/towpath/internal/v1/access_pb.js';
import * as wire from '../../gen/towpath/v1/access_pb.js';
import { type ApplicationInfo, isApplication } from '../../metadata/access/access-state.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { Caller } from '../gate.js';
import type { Handlers } from '../rpc/handler.js';
import type { MetadataChanges } from '../metadata-changes.js';
import { pageByName } from './paging.js';

function describe(
  clock: Clock,
  metadata: Metadata,
  { id, name, createTimeMs, kind }: ApplicationInfo,
  { permit }: Caller,
): wire.Application {
  const { key, formerSecretHash, overlapEndTimeMs } = kind.value;
  const overlaps = formerSecretHash.length > 0 && clock.wallMs() < overlapEndTimeMs;
  const owned = [...metadata.state.topicsById.values()].filter(
    (topic) => topic.application === name && !isReserved(topic.name),
  );

  return create(wire.ApplicationSchema, {
    name,
    createTimeMs,
    key: permit.isAdmin || permit.principal.id === id ? key : '',
    overlapEndTimeMs: overlaps ? overlapEndTimeMs : undefined,
    topicCount: owned.filter((topic) => permit.maySee(topic.name)).length,
  });
}

export function applicationHandlers(
  { clock, random, passwords }: Pick<Env, 'clock' | 'random' | 'passwords'>,
  metadata: Metadata,
  changes: MetadataChanges,
): Handlers<
  | 'createApplication'
  | 'getApplication'
  | 'listApplications'
  | 'rotateApplicationSecret'
  | 'deleteApplication'
> {
  const { access } = metadata.state;

  /** The request's id goes with the secret, and not with the change: a retry must set the secret that it then shows. */
  async function issue(
    { name, requestId }: { readonly name: string; readonly requestId: string },
    caller: Caller,
    store: (fresh: MessageInitShape<typeof StoredApplicationSchema>) => Promise<void>,
  ): Promise<{ application: wire.Application; secret: string; token: string }> {
    const secret = newSecret(random);

    await store({
      key: newKey(random),
      secretHash: hashOf(secret),
      scram: await storableVerifier(passwords, metadata.state, secret, SECRET_SALTING),
      requestId: requestId && hashOf(requestId).toString('hex'),
    });

    const application = access.existingApplication(name);

    return {
      application: describe(clock, metadata, application, caller),
      secret,
      token: `${application.kind.value.key}:${secret}`,
    };
  }

  return {
    createApplication: (request, { caller, signal }) =>
      issue(request, caller, (value) =>
        changes.makeAccess({ name: request.name }, { case: 'createApplication', value }, signal),
      ),

    rotateApplicationSecret: ({ overlapMs, ...request }, { caller, signal }) =>
      issue(request, caller, (fresh) =>
        changes.makeAccess(
          { name: request.name },
          { case: 'rotateSecret', value: { fresh, overlapMs } },
          signal,
        ),
      ),

    deleteApplication: (request, { signal }) =>
      changes.makeAccess(request, { case: 'deleteApplication', value: true }, signal),

    async getApplication({ name }, { caller, signal }) {
      await metadata.refresh(signal);

      return { application: describe(clock, metadata, access.existingApplication(name), caller) };
    },

    async listApplications(request, { caller, signal }) {
      await metadata.refresh(signal);

      const { items, nextPageToken } = pageByName(
        [...access.principalsById.values()].filter(isApplication),
        request,
      );

      return {
        applications: items.map((application) => describe(clock, metadata, application, caller)),
        nextPageToken,
      };
    },
  };
}
