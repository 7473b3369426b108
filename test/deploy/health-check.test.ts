// The image's health check against a port with TLS, which the compose file does not turn on.

import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { test } from 'tap';
import { run } from '../e2e/outside-programs.js';
import { CERTIFICATE } from '../host/certificate.js';

test('the health check goes by the status, whatever name the certificate has', async (t) => {
  const server = createServer(CERTIFICATE, ({ url }, response) => {
    response.writeHead(url === '/healthz' ? 200 : 503).end();
  });

  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close());

  const variables = { TOWPATH_HTTP_LISTEN: `0.0.0.0:${(server.address() as AddressInfo).port}` };
  const check = (path: string) => run(process.execPath, ['deploy/health-check.js', path], { variables });

  t.match(await check('/healthz'), { code: 0 });
  t.match(await check('/readyz'), { code: 1, stdout: '503' });
});
