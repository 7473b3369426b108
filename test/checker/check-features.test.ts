// The checker of compaction, transactions, idempotency keys and scheduled messages finds each kind of anomaly, and
// nothing in the sound history beside it.

import { test } from 'tap';
import { checkFeatures } from './check-features.js';
import { FeatureHistory, type Write } from './feature-history.js';

const COMPACTED = { tombstoneRetentionMs: 1000 };
const DEDUPED = { dedupeWindowMs: 1000 };

class Script {
  readonly history: FeatureHistory;
  nowMs = 0;
  private readonly offsets = new Map<Write, number>();
  private readonly ends = [0, 0];

  constructor(facts) {
    this.history = new FeatureHistory({ topic: 't', ...facts }, () => this.nowMs);
  }

  write(facts = {}, partition = 0): Write {
    const write = this.enter(this.history.send(facts), partition);
    const offset = this.offsets.get(write);

    this.history.acknowledged(write, { id: `${partition}-${offset}`, partition, offset, duplicate: false });

    return write;
  }

  unanswered(facts): Write {
    const write = this.history.send(facts);

    this.history.failed(write, 'unknown');

    return write;
  }

  repeat(idempotencyKey: string, result): Write {
    const write = this.history.send({ idempotencyKey });

    this.history.acknowledged(write, { ...result, duplicate: true });

    return write;
  }

  schedule(deliverAtMs: number): Write {
    const write = this.history.send({ deliverAtMs });

    this.history.acknowledged(write, { id: `s-${write.name}`, partition: 0, offset: -1, duplicate: false });

    return write;
  }

  /** Gives the write the partition's next offset. */
  enter(write: Write, partition = 0): Write {
    this.offsets.set(write, this.ends[partition]++);

    return write;
  }

  /** One write in each partition. */
  transaction(ending, facts = {}): Write[] {
    const transaction = this.history.begin();
    const writes = [0, 1].map((partition) => this.write({ ...facts, transaction }, partition));

    if (ending === 'committed' || ending === 'unknown') {
      this.history.committing(transaction);
    }

    transaction.ending = ending;

    return writes;
  }

  read(writes: Write[], { partition = 0, takesMs = 0, isWhole = true, isSubscription = false } = {}): void {
    const { history } = this;
    const askedStep = history.nextStep();
    const pass = history.open('reader', partition, isSubscription);

    this.nowMs += takesMs;
    writes.forEach((write) => history.delivered(pass, this.offsets.get(write), write.name));

    if (isWhole) {
      history.reachedEnd(pass, askedStep);
    }
  }

  list(...waiting: Write[]): void {
    this.history.listed(
      waiting.map(({ name }) => name),
      this.history.nextStep(),
    );
  }
}

function judge(facts, tell: (script: Script) => void, circumstances = {}): string {
  const script = new Script(facts);

  tell(script);

  return Object.keys(checkFeatures(script.history, { clockErrorMs: 0, ...circumstances }).counts).join();
}

test('a reader of a compacted topic must meet the latest value of each key', async (t) => {
  const meeting = (places: number[], options = {}, circumstances = {}) =>
    judge(
      COMPACTED,
      (script) => {
        const writes = ['a', 'b', 'a'].map((key) => script.write({ key }));

        script.read(
          places.map((place) => writes[place]),
          options,
        );
      },
      circumstances,
    );

  t.same([meeting([0, 1, 2]), meeting([1, 2]), meeting([1], { isWhole: false })], ['', '', '']);
  t.equal(meeting([0, 1]), 'lost-latest-value');
  t.equal(meeting([2]), 'lost-latest-value');
  t.equal(meeting([2], { isWhole: false }), 'lost-latest-value');
  t.equal(meeting([2, 1, 2], { isSubscription: true }), '');
  t.equal(meeting([2, 2], { isSubscription: true }), 'lost-latest-value');
  t.equal(meeting([2], {}, { hasLoss: true }), '');
});

test('compaction keeps the offsets', async (t) => {
  t.match(
    judge(COMPACTED, (script) => script.read([script.enter(script.write({ key: 'a' }))])),
    /^duplicate/,
  );
});

test('a tombstone may go after its retention, and then only with the values before it', async (t) => {
  const after = (waitMs: number, places: number[], options = {}) =>
    judge(COMPACTED, (script) => {
      const writes = [script.write({ key: 'a' }), script.write({ key: 'a', isTombstone: true })];

      script.nowMs += waitMs;
      script.read(
        places.map((place) => writes[place]),
        options,
      );
    });

  t.same([after(0, [1]), after(1000, []), after(1000, [0], { takesMs: 1000 })], ['', '', '']);
  t.equal(after(999, []), 'lost-latest-value');
  t.equal(after(1000, [0], { takesMs: 999 }), 'key-came-back');
});

test('a tombstone without an answer may have deleted its key, but an aborted one has not', async (t) => {
  const deleting = (remove: (script: Script) => void) =>
    judge(COMPACTED, (script) => {
      script.write({ key: 'a' });
      remove(script);
      script.nowMs += 1000;
      script.history.settled();
      script.read([]);
    });

  t.equal(
    deleting((script) => script.unanswered({ key: 'a', isTombstone: true })),
    '',
  );
  t.equal(
    deleting((script) => script.transaction('aborted', { key: 'a', isTombstone: true })),
    'lost-latest-value',
  );
});

test('nothing is read of a transaction that is open or aborted, even after a loss', async (t) => {
  const reading = (ending: string, circumstances = {}) =>
    judge({}, (script) => script.read([script.transaction(ending)[0]]), circumstances);

  t.same([reading('committed'), reading('unknown')], ['', '']);
  t.equal(reading('aborted'), 'aborted-read');
  t.equal(reading('pending'), 'aborted-read');
  t.equal(reading('aborted', { hasLoss: true }), 'aborted-read');
});

test('a transaction is read whole, and must be once it has committed', async (t) => {
  const reading = (ending: string, partitions: number[], circumstances = {}) =>
    judge(
      {},
      (script) => {
        const writes = script.transaction(ending);

        script.read([]);
        script.history.settled();
        writes.forEach((write, partition) =>
          script.read(partitions.includes(partition) ? [write] : [], { partition }),
        );
      },
      circumstances,
    );

  t.same([reading('committed', [0, 1]), reading('unknown', [0, 1]), reading('unknown', [])], ['', '', '']);
  t.equal(reading('committed', [0]), 'torn-transaction');
  t.equal(reading('unknown', [1]), 'torn-transaction');
  t.equal(reading('committed', []), 'lost-transaction');
  t.equal(reading('committed', [0], { hasCoordinatorLoss: true }), '');
});

test('a transaction does not commit without a write that failed', async (t) => {
  t.equal(
    judge({}, (script) => script.unanswered({ transaction: script.transaction('committed')[0].transaction })),
    'torn-transaction',
  );
});

test('an idempotency key is written once in its window, in whichever partition', async (t) => {
  const again = (afterMs: number, circumstances = {}) =>
    judge(
      DEDUPED,
      (script) => {
        script.write({ idempotencyKey: 'k', key: 'a' });
        script.nowMs += afterMs;
        script.write({ idempotencyKey: 'k' }, 1);
      },
      circumstances,
    );

  t.same([again(1000), again(999, { clockErrorMs: 1 }), again(999)], ['', '', 'duplicate-in-window']);
  t.equal(
    judge(DEDUPED, (script) =>
      script.read([
        script.enter(script.unanswered({ idempotencyKey: 'k' })),
        script.write({ idempotencyKey: 'k' }),
      ]),
    ),
    'duplicate-in-window',
  );
});

test("a repeat gets the first one's result, and is not written", async (t) => {
  const repeating = (key: string, change = {}, isWritten = false) =>
    judge(DEDUPED, (script) => {
      const first = script.write({ idempotencyKey: 'k' });
      const repeat = script.repeat(key, { ...first.result, ...change });

      script.read(isWritten ? [first, script.enter(repeat)] : [first]);
    });

  t.equal(repeating('k'), '');
  t.equal(repeating('k', { id: 'another' }), 'wrong-repeat-result');
  t.equal(repeating('k', { partition: 1 }), 'wrong-repeat-result');
  t.equal(repeating('another'), 'wrong-repeat-result');
  t.equal(repeating('k', {}, true), 'duplicate-in-window');
});

test('a repeat of a write that got no answer shows that it was written', async (t) => {
  const repeating = (isWritten: boolean) =>
    judge(DEDUPED, (script) => {
      const first = script.enter(script.unanswered({ idempotencyKey: 'k' }));

      script.repeat('k', { id: '0-0', partition: 0, offset: 0 });
      script.read(isWritten ? [first] : []);
    });

  t.same([repeating(true), repeating(false)], ['', 'wrong-repeat-result']);
});

test('a scheduled message is not read before its time', async (t) => {
  const readAt = (takesMs: number, circumstances = {}) =>
    judge({}, (script) => script.read([script.enter(script.schedule(500))], { takesMs }), circumstances);

  t.same([readAt(500), readAt(400, { clockErrorMs: 100 }), readAt(499)], ['', '', 'scheduled-early']);
});

test('a scheduled message enters, or waits for its time', async (t) => {
  const at = (nowMs: number, isListed: boolean) =>
    judge({}, (script) => {
      const write = script.schedule(500);

      script.nowMs = nowMs;
      script.list(...(isListed ? [write] : []));
      script.read([]);
    });

  t.same([at(0, true), at(0, false), at(60_000, true)], ['', 'scheduled-lost', 'scheduled-lost']);
});

test('retention excuses as many scheduled messages as it has taken unread', async (t) => {
  const missing = (count: number) =>
    judge({ isTrimmed: true }, (script) => {
      script.enter(Array.from({ length: count }, () => script.schedule(0))[0]);
      script.list();
      script.read([script.write()]);
    });

  t.same([missing(1), missing(2)], ['', 'scheduled-lost']);
});

test('a scheduled message enters once', async (t) => {
  const thenAlso = (again: (script: Script, write: Write) => void) =>
    judge({}, (script) => {
      const write = script.enter(script.schedule(0));

      script.read([write]);
      again(script, write);
    });

  t.equal(
    thenAlso((script) => script.list()),
    '',
  );
  t.equal(
    thenAlso((script, write) => script.list(write)),
    'scheduled-twice',
  );
  t.match(
    thenAlso((script, write) => script.read([script.enter(write)])),
    /^scheduled-twice/,
  );
});

test('a message whose cancel was acknowledged does not enter, and after any other it may', async (t) => {
  const cancelling = (cancel, enters: boolean) =>
    judge({}, (script) => {
      const write = Object.assign(script.schedule(0), { cancel });

      script.list();
      script.read(enters ? [script.enter(write)] : []);
    });

  t.same(
    [cancelling('asked', true), cancelling('asked', false), cancelling('acknowledged', false)],
    ['', '', ''],
  );
  t.equal(cancelling('acknowledged', true), 'cancelled-entered');
});

test('an acknowledged write is read once and in order, and no other is', async (t) => {
  const reading = (choose: (writes: Write[]) => Write[]) =>
    judge({}, (script) => script.read(choose([script.write(), script.write()])));

  t.equal(
    reading((writes) => writes),
    '',
  );
  t.equal(
    reading(([first]) => [first]),
    'lost-write',
  );
  t.equal(
    reading(([first, second]) => [first, second, second]),
    'reader-went-back',
  );
  t.equal(
    reading(([first, second]) => [first, Object.assign(second, { ending: 'not-written' })]),
    'failed-write-read',
  );
});
