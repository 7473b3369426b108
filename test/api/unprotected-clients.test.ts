import { test } from 'tap';
import { UnprotectedClients } from '../../src/api/unprotected-clients.js';
import { MINUTE_MS } from '../../src/base/units.js';
import { FakeClock } from '../sim/fake-clock.js';
import { FakeLogger } from '../sim/fake-logger.js';

function scene() {
  const clock = new FakeClock();
  const hosts = [];
  const clients = new UnprotectedClients(
    clock,
    new FakeLogger([], {}, ({ fields }) => hosts.push(fields.client)),
  );

  return { clock, clients, takeLogged: () => hosts.splice(0) };
}

test('a host is logged at once, and each minute for as long as it stays or comes again', async (t) => {
  const { clock, clients, takeLogged } = scene();
  const leave = clients.enter('access-control', 'reader', 'read');

  clients.enter('access-control', 'writer', 'publish')();
  clients.enter('access-control', 'writer', 'publish')();
  t.strictSame(takeLogged(), ['reader', 'writer']);

  await clock.advance(3 * MINUTE_MS);
  t.strictSame(takeLogged(), ['reader', 'writer', 'reader', 'reader']);
  t.strictSame(Object.fromEntries(clients.counts), { tls: 0, 'access-control': 1 });

  leave();
  await clock.advance(2 * MINUTE_MS);
  t.strictSame(Object.fromEntries(clients.counts), { tls: 0, 'access-control': 0 });
});

test('the hosts beyond a bound share one line', async (t) => {
  const { clients, takeLogged } = scene();

  for (let host = 0; host < 1000; host += 1) {
    clients.enter('tls', String(host), 'port 7400');
  }

  t.strictSame(takeLogged().slice(255), ['255', 'others']);
});
