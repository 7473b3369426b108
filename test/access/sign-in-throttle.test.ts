import { test } from 'tap';
import { SignInThrottle } from '../../src/access/sign-in-throttle.js';

/** How many attempts get through at one instant. */
function failuresUntilBarred(throttle, attemptOf) {
  for (let count = 0; count < 1000; count += 1) {
    try {
      throttle.check(attemptOf(count));
    } catch {
      return count;
    }

    throttle.charge(attemptOf(count));
  }

  return Infinity;
}

const fresh = () => new SignInThrottle({ monotonicMs: () => 0 });

test('guessing is barred for a name from a host, for a host, and for a name', async (t) => {
  t.equal(
    failuresUntilBarred(fresh(), () => ({ host: 'a', name: 'ann' })),
    10,
  );
  t.equal(
    failuresUntilBarred(fresh(), (count) => ({ host: 'a', name: `user${count}` })),
    30,
  );
  t.equal(
    failuresUntilBarred(fresh(), (count) => ({ host: `host${count}`, name: 'ann' })),
    100,
  );
});

test("one host's failures do not bar the user at another", async (t) => {
  const throttle = fresh();

  failuresUntilBarred(throttle, () => ({ host: 'a', name: 'ann' }));
  t.doesNotThrow(() => throttle.check({ host: 'b', name: 'ann' }));
});
