import { test } from 'tap';
import { HttpServer } from '../../src/api/http/server.js';
import { TowpathError } from '../../src/base/error.js';
import { FakeLogger } from '../sim/fake-logger.js';

const TOKEN = 'tpu_1_abc';

/** `tokens` are those that reached the broker. */
async function serverWith(t) {
  const tokens = [];
  const note = (answer) => async (call) => {
    tokens.push(call.token);

    if (call.token === 'tpu_1_ended') {
      throw new TowpathError('UNAUTHENTICATED', 'The token is not valid.');
    }

    return answer;
  };
  const api = {
    signIn: note({ token: TOKEN, expireTimeMs: BigInt(Date.now() + 3_600_000) }),
    getCaller: note({}),
    publish: note({ results: [] }),
  };
  const options = { logger: new FakeLogger(), hostNames: 'any', accessControl: 'on', isReady: () => true };
  const server = new HttpServer(Promise.resolve(api), options);
  const port = await server.listen('127.0.0.1:0');
  const origin = `http://127.0.0.1:${port}`;

  t.teardown(() => server.close());

  return {
    port,
    origin,
    tokens,
    get: (path) => fetch(origin + path),
    post: (path, headers) => fetch(origin + path, { method: 'POST', headers }),
  };
}

test("every view's URL serves the page under a strict policy, and its files may be kept for good", async (t) => {
  const { get } = await serverWith(t);

  for (const path of [
    '/',
    '/topics',
    '/topics/a.b.js/messages?key=1',
    '/subscriptions/a.b/c',
    '/groups/show?name=a.b',
    '/audit',
  ]) {
    const { status, headers } = await get(path);

    t.strictSame(
      [status, headers.get('content-type'), headers.get('cache-control')],
      [200, 'text/html; charset=utf-8', 'no-cache'],
    );
  }

  const page = await get('/');
  const policy = page.headers.get('content-security-policy');
  const files = (await page.text()).match(/\/assets\/[^"]+/g);

  t.match(policy, /^default-src 'none'; script-src 'self'; style-src 'self';.* frame-ancestors 'none'/);
  t.notMatch(policy, /unsafe|data:|\*/);
  t.ok(files.length >= 3);

  for (const file of files) {
    const response = await get(file);

    await response.arrayBuffer();
    t.equal(response.status, 200);
    t.has(Object.fromEntries(response.headers), {
      'cache-control': 'public, max-age=31536000, immutable',
      'x-content-type-options': 'nosniff',
    });
  }
});

test('any other path gets an error in JSON', async (t) => {
  const { get } = await serverWith(t);

  for (const path of [
    '/v1/none',
    '/towpath.v1.AdminService/None',
    '/assets/none.js',
    '/assets/..%2F..%2Fapi%2Fdispatch.js',
  ]) {
    const response = await get(path);

    t.strictSame([response.status, (await response.json()).reason], [404, 'INVALID_ARGUMENT'], path);
    t.equal(response.headers.get('x-content-type-options'), 'nosniff');
  }
});

test('signing in puts the token in a cookie alone, which is secure for an HTTPS page', async (t) => {
  const { port, origin, post } = await serverWith(t);
  const authorization = 'Bearer admin:password';
  const plain = await post('/console/sign-in', { origin, authorization });
  const secure = await post('/console/sign-in', { origin: origin.replace('http', 'https'), authorization });

  t.strictSame(await plain.json(), {});
  t.match(
    plain.headers.get('set-cookie'),
    new RegExp(`^towpath-session-${port}=${TOKEN}; Max-Age=\\d+; Path=/; HttpOnly; SameSite=Strict$`),
  );
  t.match(secure.headers.get('set-cookie'), /^__Host-towpath-session-\d+=.*; Secure$/);
  t.equal((await post('/console/sign-in', { authorization })).status, 403);
  t.equal((await post('/console/sign-out', { origin: 'http://127.0.0.1:1' })).status, 403);
});

test("the cookie counts only on the console's own requests", async (t) => {
  const { port, origin, tokens, post } = await serverWith(t);
  const cookie = `towpath-session-1=other; towpath-session-${port}=${TOKEN}`;

  for (const [headers, expected] of [
    [{ cookie, origin }, [TOKEN]],
    [{ cookie, origin, authorization: 'Bearer own' }, ['own']],
    [{ cookie }, [undefined]],
    [{ cookie, origin, 'sec-fetch-site': 'same-site' }, [undefined]],
    [{ cookie: `towpath-session-${port}=admin:password`, origin }, [undefined]],
    [{ cookie, origin: 'http://127.0.0.1:1' }, []],
    [{ cookie, origin: 'null' }, []],
  ]) {
    await post('/v1/topics/orders/messages', headers);
    t.strictSame(tokens.splice(0), expected, JSON.stringify(headers));
  }
});

test('a visitor learns whether to sign in without being refused', async (t) => {
  const { port, origin, tokens, post } = await serverWith(t);
  const ask = (token) => post('/console/session', { origin, cookie: `towpath-session-${port}=${token}` });

  t.strictSame(await (await ask('')).json(), { needsSignIn: true });
  t.strictSame(tokens, []);
  t.strictSame(await (await ask(TOKEN)).json(), { needsSignIn: false });

  const ended = await ask('tpu_1_ended');

  t.strictSame(await ended.json(), { needsSignIn: true });
  t.match(ended.headers.get('set-cookie'), /=; Max-Age=0;/);
});
