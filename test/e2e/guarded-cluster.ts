// The files and settings of a cluster with TLS on every port, a cluster secret and access control.

import { join } from 'node:path';
import { makeCertificate } from '../../bench/certificate.js';

export const PASSWORD = 'mind the écluse';
export const CLUSTER_SECRET = 'the lock keeper is asleep';
export const AUTHORITY = makeCertificate('authority');

/** Options for `ProcessCluster`. The pair is in `folder`, behind the symlink `current`. */
export function guarded(t) {
  const { cert, key } = makeCertificate('first', { issuer: AUTHORITY });
  const folder = t.testdir({
    password: `${PASSWORD}\n`,
    secret: `${CLUSTER_SECRET}\n`,
    ca: AUTHORITY.cert,
    first: { cert, key },
    current: t.fixture('symlink', 'first'),
  });
  const files = {
    '--admin-password-file': 'password',
    '--cluster-secret-file': 'secret',
    '--tls-cert': 'current/cert',
    '--tls-key': 'current/key',
    '--tls-ca': 'ca',
  };

  return {
    folder,
    serveArguments: Object.entries(files).flatMap(([flag, name]) => [flag, join(folder, name)]),
    credentials: { token: `admin:${PASSWORD}`, tls: { ca: AUTHORITY.cert } },
  };
}
