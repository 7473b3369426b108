// SaslHandshake chooses a mechanism, and SaslAuthenticate carries its tokens. After version 0 of the handshake they come
// as bare frames instead, which the session serves. A sign-in that fails ends the connection.

import { isDenial, TowpathError } from '../../base/error.js';
import { defineApi } from '../api.js';
import { array, bytes, int16, int64, nullableString, since, string, struct } from '../codec/types.js';
import { Code, errorOf, Failure } from '../errors.js';

export const SASL_HANDSHAKE = defineApi({
  name: 'SaslHandshake',
  key: 17,
  versions: [0, 1],
  flexibleSince: Infinity,
  isOpen: true,
  request: struct({ mechanism: string }),
  response: struct({ errorCode: int16, mechanisms: array(string) }),

  serve(_, { mechanism }, { client: { signIn }, version }) {
    const { mechanisms } = signIn;

    if (!signIn.mayBegin || !mechanisms.includes(mechanism)) {
      return {
        errorCode: signIn.mayBegin ? Code.UNSUPPORTED_SASL_MECHANISM : Code.ILLEGAL_SASL_STATE,
        mechanisms,
      };
    }

    signIn.begin(mechanism, { isBare: version === 0 });

    return { mechanisms };
  },
});

export const SASL_AUTHENTICATE = defineApi({
  name: 'SaslAuthenticate',
  key: 36,
  versions: [0, 2],
  flexibleSince: 2,
  isOpen: true,
  request: struct({ authBytes: bytes }),
  response: struct({
    errorCode: int16,
    errorMessage: nullableString,
    authBytes: bytes,
    sessionLifetimeMs: since(1, int64),
  }),

  async serve(_, { authBytes }, { client }) {
    if (!client.signIn.isUnderWay) {
      return errorOf(new Failure('ILLEGAL_SASL_STATE', 'SaslAuthenticate must follow a SaslHandshake.'));
    }

    try {
      return { authBytes: await client.signIn.step(authBytes) };
    } catch (cause) {
      const error = TowpathError.from(cause);

      // A client gives up for good on a failed sign-in, and connects again if it is merely cut off.
      if (!isDenial(error) && error.reason !== 'QUOTA_EXCEEDED') {
        throw error;
      }

      client.end(error.message);

      return errorOf(new Failure('SASL_AUTHENTICATION_FAILED', error.message));
    }
  },
});
