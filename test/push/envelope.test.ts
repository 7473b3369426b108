// The three formats, read back by parsers that are not ours.

import { XMLParser } from 'fast-xml-parser';
import { test } from 'tap';
import { PushFormat } from '../../src/gen/towpath/v1/subscription_pb.js';
import { envelopeOf } from '../../src/push/envelope.js';

const MESSAGE = {
  id: '7-0-42',
  topic: 'shop.orders',
  topicOwner: 'shop',
  subscriptionName: 'billing',
  subscriber: 'ana',
  attempt: 2,
  appendTimeMs: 1_700_000_000_123,
  key: undefined,
  value: Buffer.from('hello'),
  headers: [],
  tags: [],
  filterTag: '',
};

const TEXTS = [
  '<a href="x">it\'s &amp; &#13; &lt;</a>',
  '<![CDATA[ ]]> ]]>',
  'one\r\ntwo\rthree\n',
  '🚤 écluse \u0085 \u2028',
  '\uFEFFafter a byte order mark',
  '  \t padded ',
  '007',
  '$& \\u0041',
  '',
];

// Only with `htmlEntities` does it read numeric references, which are part of XML.
const parser = new XMLParser({ parseTagValue: false, trimValues: false, htmlEntities: true });

function bodyOf(changes, format) {
  return Buffer.from(envelopeOf({ ...MESSAGE, ...changes }, format).body).toString();
}

function headersOf(changes) {
  return envelopeOf({ ...MESSAGE, ...changes }, PushFormat.SIMPLIFIED).headers;
}

const READERS = {
  json: (changes) => JSON.parse(bodyOf(changes, PushFormat.JSON)),
  xml: (changes) => parser.parse(bodyOf(changes, PushFormat.XML), true).Notification,
};

for (const [format, read] of Object.entries(READERS)) {
  test(`${format} is a flat set of strings`, async (t) => {
    t.strictSame(read({}), {
      TopicOwner: 'shop',
      TopicName: 'shop.orders',
      Subscriber: 'ana',
      SubscriptionName: 'billing',
      MessageId: '7-0-42',
      Message: 'hello',
      MessageMD5: '5D41402ABC4B2A76B9719D911017C592',
      PublishTime: '1700000000123',
    });
    t.equal(read({ tags: ['a', 'b'] }).MessageTag, 'a');
    t.equal(read({ tags: ['a', 'b'], filterTag: 'b' }).MessageTag, 'b');
    t.equal(read({ value: undefined }).Message, '');
  });

  test(`a parser of ${format} gets the exact text back`, async (t) => {
    for (const text of TEXTS) {
      const { Message, MessageTag, MessageEncoding } = read({ value: Buffer.from(text), tags: [text] });

      t.strictSame([Message, MessageTag, MessageEncoding], [text, text, undefined]);
    }
  });

  test(`${format} carries what is not UTF-8 in base64, with the MD5 of the bytes`, async (t) => {
    t.has(read({ value: Buffer.from([0xff]) }), {
      Message: '/w==',
      MessageEncoding: 'base64',
      MessageMD5: '00594FD4F42BA43FC1CA0427A0576295',
    });
  });
}

test('characters that XML lacks send a body to base64 and are replaced in a tag; JSON keeps them', async (t) => {
  for (const text of ['a\0', 'a\u001B', 'a\uFFFF']) {
    const changes = { value: Buffer.from(text), tags: [text] };
    const Message = changes.value.toString('base64');

    t.has(READERS.xml(changes), { Message, MessageEncoding: 'base64', MessageTag: 'a\uFFFD' });
    t.has(READERS.json(changes), { Message: text, MessageTag: text });
  }
});

test('XML has its namespace, and no bare CR', async (t) => {
  const xml = bodyOf({ value: Buffer.from('\r\n') }, PushFormat.XML);

  t.match(xml, '?><Notification xmlns="http://mns.aliyuncs.com/doc/v1/"><TopicOwner>');
  t.match(xml, '<Message>&#13;\n</Message>');
});

test('the default format is the bytes alone, with the rest in headers', async (t) => {
  const changes = { key: Buffer.from([0x61, 0x0d, 0x0a, 0xff]), tags: ['a,b', 'é'] };

  t.strictSame(envelopeOf({ ...MESSAGE, ...changes }, PushFormat.UNSPECIFIED), {
    body: MESSAGE.value,
    headers: {
      'content-type': 'text/plain; charset=utf-8',
      'towpath-message-id': '7-0-42',
      'towpath-topic': 'shop.orders',
      'towpath-subscription': 'billing',
      'towpath-attempt': '2',
      'towpath-publish-time': '1700000000123',
      'towpath-tags': 'a%2Cb,%C3%A9',
      'towpath-key': 'a%0D%0A%FF',
    },
  });
  t.notMatch(Object.keys(headersOf({})).join(), /key|tags/);
});

test("a record's content type is used if it is a media type", async (t) => {
  const typeOf = (type) =>
    headersOf({ value: Buffer.from([0xff]), headers: [['Content-Type', Buffer.from(type)]] })['content-type'];

  for (const type of [
    'image/png',
    'application/ld+json; charset=utf-8; profile="a b"',
    'application/json;',
    'Application/JSON ;; charset = UTF-8 ;',
    'application/json;\tcharset=',
    'application/json, charset=utf-8',
    'application/ld+json; profile=https://www.w3.org/ns/activitystreams',
    'multipart/form-data; boundary=----=_Part/1:2(3)?',
    'application/soap+xml; action="say \\"hi\\""',
    `application/json; note=${'n'.repeat(500)}`,
  ]) {
    t.equal(typeOf(type), type);
    t.equal(typeOf(` \t${type} \r\n`), type);
  }

  t.equal(
    typeOf('text/csv; name="é"'),
    Buffer.from('text/csv; name="é"').toString('latin1'),
    'byte for byte',
  );
  t.equal(typeOf('text/csv;\r\n charset=utf-16'), 'text/csv;   charset=utf-16');
  t.equal(typeOf(`text/csv; charset=utf-16; note=${'n'.repeat(5000)}`), 'text/csv; charset=utf-16');

  for (const type of ['', 'json', 'a/b\r\nx: y', 'a/é', `a/${'b'.repeat(300)}`]) {
    t.equal(typeOf(type), 'application/octet-stream');
  }
});

test('a long key is cut between characters, a long tag is left out, and a header says so', async (t) => {
  for (const key of ['k'.repeat(5000), '🚤'.repeat(500), `a${'🚤'.repeat(500)}`, `abcde${'é'.repeat(500)}`]) {
    const headers = headersOf({ key: Buffer.from(key) });

    t.ok(headers['towpath-key'].length <= 900 && key.startsWith(decodeURIComponent(headers['towpath-key'])));
    t.equal(headers['towpath-key-truncated'], 'true');
  }

  t.has(headersOf({ tags: ['a', 'é'.repeat(200), 'b'] }), {
    'towpath-tags': 'a,b',
    'towpath-tags-truncated': 'true',
  });
});
