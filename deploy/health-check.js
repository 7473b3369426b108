// The image's health check: `node health-check.js /readyz` exits with 0 if the node beside it answers 200 there.
// It finds the node by TOWPATH_HTTP_LISTEN.

import * as http from 'node:http';
import * as https from 'node:https';

const TIMEOUT_MS = 4000;

const path = process.argv[2] ?? '/healthz';
const address = (process.env.TOWPATH_HTTP_LISTEN || '127.0.0.1:7401')
  .replace(/^0\.0\.0\.0:/, '127.0.0.1:')
  .replace(/^\[::\]:/, '[::1]:');

// The certificate need not name loopback, and nothing secret is sent, so it is not checked.
const options = { agent: false, rejectUnauthorized: false, signal: AbortSignal.timeout(TIMEOUT_MS) };

function statusOver(client, scheme) {
  return new Promise((resolve, reject) => {
    client
      .get(`${scheme}://${address}${path}`, options, (response) => resolve(response.resume().statusCode))
      .on('error', reject);
  });
}

try {
  // TLS may have been turned on by a flag or a file, which cannot be seen from here. Such a port hangs up on plain HTTP.
  const status = await statusOver(http, 'http').catch(() => statusOver(https, 'https'));

  console.log(`${path} answered ${status}.`);
  process.exitCode = status === 200 ? 0 : 1;
} catch (error) {
  console.log(`No answer from ${address}: ${error.message}`);
  process.exitCode = 1;
}
