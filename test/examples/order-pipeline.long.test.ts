// The order pipeline, run as its README says. It imports `towpath`, and so needs `dist/`, which `npm test` builds.

import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Webhook } from 'standardwebhooks';
import { test } from 'tap';
import { needs, ROOT, run } from '../e2e/outside-programs.js';

const EXAMPLE = join(ROOT, 'examples', 'order-pipeline');
const PROGRAMS = needs(
  "openssl, protoc with its gRPC plugin, and Debian's Python with grpcio",
  'command -v openssl && command -v protoc && command -v grpc_python_plugin && ' +
    '/usr/bin/python3 -c "import grpc, google.protobuf"',
);

const ORDERS = ['o-1', 'o-2', 'o-3', 'o-4', 'o-5', 'o-6', 'o-7'];

/** Sorted and without repeats, since partitions keep no order among themselves and a failover may deliver again. */
function found(pattern, text) {
  return [...new Set(Array.from(text.matchAll(pattern), (match) => String(match[1])))].sort();
}

test(
  'every order outlasts a poison message, a webhook that is down and a killed node',
  PROGRAMS,
  async (t) => {
    const folder = mkdtempSync(join(tmpdir(), 'towpath-example-'));

    t.teardown(() => rmSync(folder, { recursive: true }));

    const { code, stdout, stderr } = await run(process.execPath, [join(EXAMPLE, 'run.js')], {
      variables: { TMPDIR: folder },
    });
    const [, , setup, orders, partner, search, failover, redrive, warehouse] = stdout.split(/^\d\. /m);

    if (!t.strictSame({ code, stderr }, { code: 0, stderr: '' }, 'it ends well', { stdout })) {
      return;
    }

    t.match(setup, /shop +tries to read the orders: PERMISSION_DENIED/);

    t.strictSame(found(/invoiced (\S+)/g, orders), ['o-1', 'o-2', 'o-4', 'o-5']);
    t.strictSame(found(/failed o-3 on attempt (\d+)/g, orders), ['1', '2', '3']);

    t.match(partner, /was answering 503/);
    t.strictSame(found(/verified (\S+), paid by card \*{3}$/gm, partner), ORDERS.slice(0, 5));

    t.match(search, /published .* by shop /);
    t.match(search, / o-3 +3 +\S+ +no exchange rate for CHF$/m);

    t.match(failover, /verified o-7/);
    t.strictSame(found(/verified (\S+), paid by card \*{3}$/gm, stdout), ORDERS);

    t.match(redrive, /invoiced o-3 for 33\.00 EUR.*There are no dead letters/s);
    t.strictSame(found(/invoiced (\S+)/g, stdout), ORDERS);

    t.strictSame(found(/packed (\S+), paid by card \*{3}$/gm, warehouse), ORDERS);
    t.strictSame(readdirSync(folder), [], 'it leaves no files');
  },
);

test('the partner refuses a post with a wrong signature, and takes a repeated one once', async (t) => {
  const { startPartner } = await import(pathToFileURL(join(EXAMPLE, 'partner.js')).href);
  const orders = [];
  const partner = await startPartner((order) => orders.push(order));
  const [secret, otherSecret] = ['ours', 'theirs'].map((word) => `whsec_${btoa(word.repeat(6))}`);

  async function post(signingSecret) {
    const [id, time, body] = ['msg_1', new Date(), '{"id":"o-1"}'];
    const headers = {
      'webhook-id': id,
      'webhook-timestamp': String(Math.floor(time.getTime() / 1000)),
      'webhook-signature': new Webhook(signingSecret).sign(id, time, body),
      connection: 'close',
    };

    return (await fetch(partner.url, { method: 'POST', headers, body })).status;
  }

  partner.open(secret);

  t.equal(await post(otherSecret), 401);
  t.strictSame(orders, []);
  t.strictSame([await post(secret), await post(secret)], [204, 204]);
  t.strictSame(orders, [{ id: 'o-1' }]);
});
