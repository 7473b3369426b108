// What a client proves itself with and whom it trusts, checked and made ready for a transport. No message from
// here may show a token.

import { X509Certificate } from 'node:crypto';
import { TowpathError } from '../../base/error.js';
import { checkOptions, type Rule } from '../options.js';
import type { Security } from './transport.js';

export interface TlsOptions {
  /** The certificates to trust, as PEM text or its bytes. Default: the roots that Node.js trusts. */
  readonly ca?: string | Uint8Array | undefined;
}

export interface SecurityOptions {
  /** An application's `KEY:SECRET`, a user's `NAME:PASSWORD`, or a session's token. Default: none. */
  readonly token?: string | undefined;

  /** `true` trusts the roots that Node.js trusts, and `{ ca }` only those given. Default: no TLS. */
  readonly tls?: boolean | TlsOptions | undefined;
}

/**
 * A rule that fails shows the value, so one for a secret lets all pass and leaves the check to `checkSecret`.
 * @internal
 */
export const SECRET: Rule = { expected: 'a string', accepts: () => true };

/** @internal */
export const SECURITY_RULES: Record<keyof SecurityOptions, Rule> = {
  token: SECRET,
  tls: {
    expected: 'true, false or { ca }',
    accepts: (value) => typeof value === 'boolean' || (typeof value === 'object' && value !== null),
  },
};

const CA: Rule = {
  expected: 'PEM text or its bytes',
  accepts: (value) => typeof value === 'string' || ArrayBuffer.isView(value),
};

/** @internal */
export function checkSecret(name: string, value: unknown): void {
  if (typeof value !== 'string' || value === '') {
    throw new TowpathError('INVALID_ARGUMENT', `${name} must be a string that is not empty.`);
  }
}

/** @internal */
export function securityOf({ token, tls = false }: SecurityOptions): Security {
  return {
    authorization: token === undefined ? undefined : authorizationOf(token),
    tls: tls === false ? undefined : trustOf(tls === true ? {} : tls),
  };
}

/**
 * Whether the caller was turned away whatever it had asked for. Each further try may count against it.
 * @internal
 */
export function isBadCredentials({ reason }: TowpathError): boolean {
  return reason === 'UNAUTHENTICATED' || reason === 'SIGN_IN_THROTTLED';
}

function authorizationOf(given: string): string {
  checkSecret('token', given);

  // As it is when read from a file.
  const token = given.replace(/^\uFEFF/, '').replace(/\r?\n?$/, '');

  if (token.includes(':')) {
    return `Basic ${Buffer.from(token).toString('base64')}`;
  }

  if (!/^[!-~]+$/.test(token)) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      'The token is malformed. Give KEY:SECRET, NAME:PASSWORD, or the token of a session.',
    );
  }

  return `Bearer ${token}`;
}

function trustOf(options: TlsOptions): Security['tls'] {
  checkOptions('tls', options, { ca: CA });

  if (options.ca === undefined) {
    return { ca: undefined };
  }

  const ca = typeof options.ca === 'string' ? options.ca : Buffer.from(options.ca).toString();

  // Node.js would take anything, trust nobody, and blame the server.
  if (!holdsCertificate(ca)) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      'tls.ca holds no certificate. Give the content of a PEM file, with "-----BEGIN CERTIFICATE-----" in it.',
    );
  }

  return { ca };
}

/** @internal */
export function holdsCertificate(pem: string): boolean {
  try {
    return new X509Certificate(pem).raw.length > 0;
  } catch {
    return false;
  }
}
