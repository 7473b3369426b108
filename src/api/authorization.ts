// Finds the caller's token in the `authorization` header, for every transport.

const CREDENTIALS = /^(bearer|basic)[ \t]+(.+)$/i;

/** Any other scheme is a proxy's business, and counts as no credentials. */
export function tokenOf(header: string | undefined): string | undefined {
  const [, scheme, credentials] = CREDENTIALS.exec(header ?? '') ?? [];

  if (scheme === undefined || credentials === undefined) {
    return undefined;
  }

  // Node hands over a header's bytes as Latin-1, and people type UTF-8.
  const bytes = Buffer.from(credentials, scheme.toLowerCase() === 'basic' ? 'base64' : 'latin1');

  return bytes.toString().trim() || undefined;
}
