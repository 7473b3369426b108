// The guard's judgement of addresses. These are pure functions: nothing here opens a socket.

import { test } from 'tap';
import { classifyAddress, DestinationGuard } from '../../src/host/destination-guard.js';

const SAMPLES = {
  public: '8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::1',
  loopback:
    '127.0.0.1 127.255.0.9 ::1 [::1] 0:0:0:0:0:0:0:1 127.1 2130706433 0x7f000001 0177.0.0.1 127.0.0.1. ' +
    '::ffff:127.0.0.1 ::FFFF:7f00:1 64:ff9b::7f00:1 2002:7f00:1::',
  private:
    '10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 fd00::1 fec0::1 64:ff9b::10.0.0.1 2002:c0a8:101::1',
  'link-local': '169.254.1.1 fe80::1 fe80::1%eth0 ::ffff:169.254.1.1',
  'carrier-grade NAT': '100.64.0.1 100.127.255.255',
  multicast: '224.0.0.1 ff02::1',
  broadcast: '255.255.255.255',
  unspecified: '0.0.0.0 0 0.1.2.3 ::',
  reserved:
    '192.0.0.1 192.0.2.1 198.18.0.1 240.0.0.1 2001:db8::1 2001::1 100::1 4000::1 ::8.8.8.8 ::7f00:1 ' +
    '::ffff:0:7f00:1 64:ff9b:1::808:808',
};

test('an address is classified however it is spelled or wrapped', async (t) => {
  for (const [kind, addresses] of Object.entries(SAMPLES)) {
    addresses.split(' ').forEach((address) => t.equal(classifyAddress(address), kind, address));
  }

  ['', 'example.com', '1.2.3.4.5', ':::'].forEach((text) => t.equal(classifyAddress(text), undefined));
});

test('a refusal names a range that lifts it', async (t) => {
  const { public: _, ...special } = SAMPLES;

  for (const address of Object.values(special).join(' ').split(' ')) {
    const [, range] = /--push-allow (\S+)\.$/.exec(new DestinationGuard([]).refusalOfAddress(address));

    t.equal(new DestinationGuard([range]).refusalOfAddress(address), undefined, `${address} by ${range}`);
  }
});

test('an allowed range covers its own addresses, and none behind a gateway', async (t) => {
  const guard = new DestinationGuard(['10.1.0.0/16', '::ffff:192.168.0.0/120']);
  const isAllowed = (address) => guard.refusalOfAddress(address) === undefined;

  t.ok(['10.1.2.3', '::ffff:10.1.2.3', '192.168.0.9', '8.8.8.8'].every(isAllowed));
  t.notOk(['10.2.0.1', '192.168.1.9', '64:ff9b::10.1.2.3', '127.0.0.1', 'nonsense'].some(isAllowed));
});

test('a URL is refused for its scheme or a literal host, without its secrets being repeated', async (t) => {
  const guard = new DestinationGuard([]);

  for (const host of ['127.1', '0x7f.1', '[::ffff:127.0.0.1]', 'LOCALHOST', 'a.localhost.']) {
    t.match(guard.refusalOfUrl(`http://u:hunter2@${host}/`), /^(?!.*hunter2).*--push-allow 127\.0\.0\.1\/32/);
  }

  for (const url of ['ftp://u:hunter2@example.com', 'http://u:hunter2@', '']) {
    t.match(guard.refusalOfUrl(url), /^(?!.*hunter2).*not an HTTP or HTTPS URL/);
  }

  t.equal(guard.refusalOfUrl('https://example.com/hook'), undefined);
  t.equal(new DestinationGuard(['127.0.0.0/8']).refusalOfUrl('http://localhost/'), undefined);
});

test("a cloud's own host endpoint is not public", async (t) => {
  t.equal(classifyAddress('168.63.129.16'), 'reserved');
});
