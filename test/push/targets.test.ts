// What a push takes from a record, which may have millions of headers or tags.

import { create } from '@bufbuild/protobuf';
import { test } from 'tap';
import { RawDeliveredBatchSchema } from '../../src/gen/towpath/internal/v1/raw_pb.js';
import { tagsText } from '../../src/push/header-text.js';
import { PushTargets } from '../../src/push/targets.js';
import { TagSet } from '../../src/record/tag-set.js';
import { encodeWithOurs } from '../record/wire-samples.js';

test("of a record's headers, only the first content type is kept for its post", async (t) => {
  const headers = [
    ['a', ''],
    ['content-size', '7'],
    ['Content-Type', 'text/csv'],
    ['content-type', 'text/html'],
  ];
  const batch = encodeWithOurs([{ headers, tags: ['eu'] }, { value: 'bare' }]);
  const targets = new PushTargets(undefined, { topicsByName: new Map() } as never, undefined);
  const messages = targets.messagesOf(
    { description: {}, settings: { passHeaders: [] } } as never,
    [create(RawDeliveredBatchSchema, { batch })],
    1,
  );

  t.strictSame(
    messages.map((message) => [message.headers.join(), message.tags.join()]),
    [
      ['Content-Type,text/csv', 'eu'],
      ['', ''],
    ],
  );
});

test('no more tags are looked at than a header could hold', async (t) => {
  t.strictSame(tagsText([...Array(900).fill('é'.repeat(200)), 'late']), { text: '', isWhole: false });
});

test('no more tags are built for a post than show that its header is not whole', async (t) => {
  const batch = encodeWithOurs([{ tags: [...Array(5000).fill('a'), 'late'] }]);
  const targets = new PushTargets(undefined, { topicsByName: new Map() } as never, undefined);
  const [{ tags, record }] = targets.messagesOf(
    { description: {}, settings: { passHeaders: [] } } as never,
    [create(RawDeliveredBatchSchema, { batch })],
    1,
  );

  t.equal(tags.length, 901);
  t.notOk(tagsText(tags).isWhole);
  t.ok(new TagSet(['late']).isAnyIn(record), 'a grant is still checked against every tag');
  t.notOk(new TagSet(['lat', 'later', 'aa']).isAnyIn(record));
  t.strictSame(new TagSet(['a']).strangerIn(record), ['late']);
});
