// What is masked and what stays, format by format. Each result is masked again, and must not change.

import { test } from 'tap';
import { Masker } from '../../../src/access/masking/masker.js';
import { checkCases, mask } from './samples.js';

const raw = String.raw;

test('a JSON value of any type becomes a string, and every other byte stays', async (t) => {
  checkCases(t, [
    '{"card":"«4111»","id":12345678901234567890123,"price":1.50,"big":1E400}',
    '{ "card" :\t«-4.1e3→"***"» , "a":{"Card":«null→"***"»,"CARD":«true→"***"»} }',
    '{"card":«{"a":["}",{"card":1}],"b":"\\""}→"***"»,"after":1}',
    '[1,[{"card":«[]→"***"»}],{"card":"«»"},{"card":«{}→"***"»}]',
    raw`{"\u0063ard":"«1»","c\u0041rd":"«2»","\u5bc6\u7801":"«3»"}`,
    '\ufeff{\r\n  "card": "«4111»",\r\n  "note": "é 😀 \ufffd"\r\n}\r\n',
    '{"card":"«1»"}\n{"id":2}\r\n{"card":"«3»"}{"card":"«4»"}',
    '{"discard":1,"cardholder":2,"gift-card":3,"card:type":4,"type":"card","note":"my card is lost"}',
    '{"card=«4111»":""}',
  ]);
});

test('XML elements and attributes are masked by local name', async (t) => {
  checkCases(t, [
    '<?xml version="1.0"?>\r\n<a>\r\n  <Card type="visa">«4111»</Card >\r\n  <id>1</id>\r\n</a>',
    `<p:a xmlns:p="urn:card:v1" xmlns:card="u" p:card = '«1»' PASSWORD="«a>'b»"><p:card>«2»</p:card></p:a>`,
    '<a><card>«<![CDATA[</card>]]><!-- </card> --><card>1</card><b card="2"/>»</card><b>3</b></a>',
    '<a><card/><card>«»</card><cardholder>x</cardholder><card:type>y</card:type></a>',
    '<!DOCTYPE a SYSTEM "a.dtd" [<!ELEMENT card ANY><!ATTLIST a card CDATA #IMPLIED>]><a card="«1»"/>',
    '<a><!-- <card>«1»</card> --><?audit card="«2»"?><пароль>«&#52;&amp;»</пароль></a>',
    '<card>«1»</card>\n<card>«2»</card>',
  ]);
});

test('a plain value ends at its line, or where a neighbour plainly starts', async (t) => {
  checkCases(t, [
    'a=1&card=«4111+1111»&b=2&CARD=«»&c=',
    'card=«a,b=c;d=e»&x=1',
    "card=«'a»&x=1&card=«(b»&y=2",
    "a='&card=«1'»&b=2",
    'card=«» user=bob',
    '%63ard=«1»&user%5Bcard%5D=«2»&card+number=«3»&card%20number=«4»&%E5%AF%86%E7%A0%81=«5»&b=%20',
    'user[card]=«1»&card[]=«2»&card[0][cvv]=«3»&user.card=«4»&card.cvv=«5»&b=2',
    'GET /pay?card=«4111» HTTP/1.1',
    'level=info card=«4111 1111 1111 1111» user=bob',
    raw`card="«41 \" 11»" password='«it''s»' user=bob`,
    'password=«"a"b c» user=bob',
    'password=«a&b;c, d» user=bob',
    'password=«Bearer YWJjZA==»',
    'Server=db;Password=«p w»;User=sa',
    'pay --card=«4111» --user=bob',
    'card = «4111 1111»  \r\nuser = bob',
    'password=«ab\\\r\ncd»\r\nuser=bob',
    'Card: «4111 1111 1111 1111»\r\nPassword: «a=1; b=2»\r\nHost: x',
    'card: «4111», user: bob',
    'Card Number : «4111»\nнов. ПАРОЛЬ: «тайна»\n密码：«秘密»\n用户password=«1»',
    'User(card=«4111», name=Bo) and {card=«(1) 2»} and [card: «3»] done',
    `{'card': '«4111»', 'password': «{'a': '}'}→'***'», 'id': 1}`,
    `params["card"] = "«1»"; [card] => «2»`,
    '\u001b[36mcard\u001b[0m=«4111» user=bob',
    'password=«"never closed\nuser=bob»',
    'discard=1 cardholder=2 gift-card=3 card_id=4 my card is lost, card.js:12',
  ]);
});

test('the lines under a name belong to its value', async (t) => {
  checkCases(t, [
    'user:\n  card:\n    «number: 1\n\n    cvv: 2»\n  name: Bo\n',
    'password: «|\r\n  one\r\n  two»\r\nuser: bob',
    'card:\n«- 1\n- 2»\nuser: bob',
    '- card: «1»\n  user: bob\n- card: «2»',
    'Your card:\n«4111 1111»\nThanks',
    'card:\nuser: bob',
    'INFO user.card:\n  «number: 1\n  cvv: 2»\nINFO done',
    '--b\r\nContent-Disposition: form-data; name="card"\r\n\r\n«41\r\n--11»\r\n--b\r\n' +
      'Content-Disposition: form-data; name="user"\r\n\r\nbob\r\n--b--\r\n',
  ]);
});

test('text that only opens like JSON or XML is plain text', async (t) => {
  checkCases(t, [
    '[INFO] card=«123»',
    '[2026-01-02 10:00] [1] ["x"] card=«123»',
    '{tenant} card: «123»',
    '<13>Jan 2 host card=«123»',
    '<info> <main> card=«123»',
    '<bob@example.com> card=«123»',
    `it's a 5" disk, card="«123»"`,
  ]);
});

test('one format is masked inside another, in the escapes of the outer one', async (t) => {
  checkCases(t, [
    raw`{"body":"{\"card\":«4111→\"***\"»,\"note\":\"\u00e9\"}"}`,
    raw`"{\"a\":\"{\\\"card\\\":«1→\\\"***\\\"»}\"}"`,
    raw`{"body":"\u003ccard\u003e«1»\u003c\/card\u003e","b":"<a card=\"«2»\"/>"}`,
    raw`{"url":"https://x/?a=1\u0026card=«1»\u0026b=2","text":"a\ncard: «2»\nb"}`,
    '{"html":"<p>Your card<br>is ready, password=«1»"}',
    '<a b="{&quot;card&quot;:«1→&quot;***&quot;»}">{"card":«2→"***"»}</a>',
    '<a><![CDATA[{"card":«1→"***"»}]]></a>',
    '<a>&lt;card&gt;«1»&lt;/card&gt; &#99;ard=«2»&amp;b=3</a>',
    '<a>ca<![CDATA[rd=«41»]]><!-- x -->«11→»</a>',
    'a=1&data=%7B%22card%22%3A+«1→%22***%22»%7D&next=%2Fpay%3Fcard%3D«2»%26b%3D3&c=4',
    'data={"card":«1→"***"»}&note=card:«2»&b=3',
    '10:00 INFO got {"card": «1→"***"»} from <a><card>«2»</card></a> with password=«3»',
    raw`msg="paid by card: «4111»" body="{\"card\":\"«1»\"}" user=bob`,
    raw`body={\"card\":\"«1»\"}`,
    'body=&lt;card&gt;«1»&lt;/card&gt;',
    'see <br> and <card>«1»</card>',
  ]);
});

test('names match in any letter case, script and normal form', async (t) => {
  const spellings = ['ПаРоЛь', 'ŞİFRE', 'ŞIFRE', 'STRASSE', 'STRAẞE', 'NUME\u0301RO', 'ΚΑΡΤΑ', 'ΚΆΡΤΑ'];

  checkCases(
    t,
    spellings.flatMap((name) => [`{"${name}":"«1»"}`, `<${name}>«1»</${name}>`, `${name}=«1»`]),
  );
});

test('a name may hold any character', async (t) => {
  const odd = new Masker(['a/b', 'x.y', '(pin)', '𐐀', 'R&D']);

  t.equal(mask(raw`{"a\/b":1,"xzy":2,"(PIN)":3}`, odd), raw`{"a\/b":"***","xzy":2,"(PIN)":"***"}`);
  t.equal(mask('a𐐨=1 𐐨 b=2&𐐨=3&R%26D=4', odd), 'a𐐨=1 𐐨 b=2&𐐨=***&R%26D=***');
});
