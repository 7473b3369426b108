// The calls that concern the caller itself: who it is, and its session.

import type { Authenticator } from '../../access/authenticator.js';
import { TowpathError } from '../../base/error.js';
import { DAY_MS } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';
import { PrincipalKind } from '../../gen/towpath/v1/access_pb.js';
import { isUser } from '../../metadata/access/access-state.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { Handlers } from '../rpc/handler.js';
import type { MetadataChanges } from '../metadata-changes.js';

const SESSION_MS = 7 * DAY_MS;

export function sessionHandlers(
  clock: Clock,
  metadata: Metadata,
  changes: MetadataChanges,
  authenticator: Authenticator | undefined,
): Handlers<'getCaller' | 'signIn' | 'signOut'> {
  return {
    async getCaller(_, { caller: { principal, permit, permits } }) {
      const stored = metadata.state.access.principalsById.get(principal.id);

      return {
        name: principal.name,
        kind: stored && (isUser(stored) ? PrincipalKind.USER : PrincipalKind.APPLICATION),
        roles: isUser(stored) ? stored.kind.value.roles : [],
        accessControl: permit.isEnforced,
        admin: permit.isAdmin,
        credentialsOptional: permits.stage === 'optional',
      };
    },

    async signIn(_, { caller: { principal, proof }, signal }) {
      if (authenticator === undefined || proof.kind !== 'password') {
        throw new TowpathError(
          'INVALID_ARGUMENT',
          authenticator === undefined
            ? 'Access control is off, so there is no need to sign in. Turn it on with --admin-password-file.'
            : "Only a user's name and password open a session. An application sends its token with each call.",
        );
      }

      const { token, hash } = authenticator.newSession(principal);

      // An operator needs a way in most of all when the quorum is gone.
      if (metadata.group.isStale) {
        return { token, expireTimeMs: BigInt(authenticator.keepLocally(hash)) };
      }

      const expireTimeMs = BigInt(clock.wallMs() + SESSION_MS);

      await changes.makeAccess(principal, { case: 'openSession', value: { hash, expireTimeMs } }, signal);

      return { token, expireTimeMs };
    },

    async signOut(_, { caller: { principal, proof }, signal }) {
      if (proof.kind === 'session' && !authenticator?.forgetLocally(proof.hash)) {
        await changes.makeAccess(principal, { case: 'closeSession', value: proof.hash }, signal);
      }
    },
  };
}
