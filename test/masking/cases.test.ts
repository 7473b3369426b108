// What is masked and what stays, format by format. Each result is masked again, and must not change.

import { test } from 'tap';
import { Masker } from '../../src/masking/masker.js';
import { checkCases } from './samples.js';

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

test('a name is found in compatibility forms, such as full-width letters', async (t) => {
  checkCases(t, [
    '{"ｐａｓｓｗｏｒｄ":"«1»","ＣＡＲＤ＿Ｎｕｍｂｅｒ":"«2»","𝐜𝐚𝐫𝐝":"«3»","ⓒard":"«4»","ｄｉｓｃａｒｄ":5}',
    raw`{"\uff43ard":"«1»","note":"ﬁne ｃａｒｄ＝«4111»","id":7}`,
    '<a><ｃａｒｄ>«1</ｃａｒｄ></a>»',
    '%EF%BD%83ard=«1»&b=2',
    '㍿ ﷺ paſſword: «S3CRET»',
    'see №%63ard=«4111»',
    raw`™\u0063ard: «4111»`,
    'ｍｙ ｃａｒｄ ｉｓ ｌｏｓｔ',
  ]);
  t.equal(new Masker(['ｐｉｎ']).maskText('{"pin":1,"ｐｉｎ":2}'), '{"pin":"***","ｐｉｎ":"***"}');
  t.equal(new Masker(['パス']).maskText('{"ﾊﾟｽ":1}'), '{"ﾊﾟｽ":"***"}');
});

test('a name is found in quoted-printable, and a soft line break ends no value', async (t) => {
  checkCases(t, [
    '=70assword: «S3CRET»',
    'p=61ssword:«S3CRET»',
    'Hello,\r\nyour pass=\r\nword: «S3CRET»',
    '=D0=BF=D0=\r\n=B0=D1=80=D0=BE=D0=BB=D1=8C: «S3CRET»',
    '=EF=BD=83ard: «4111»',
    'password: «S3=\r\nCRET: too»',
    '{"=70assword":"«S3CRET»","id":7}',
    raw`{"mail":"pass=\r\nword: «S3CRET»","id":7}`,
    'see %63ard=«4111»',
    'id=41 total=20 user=bob',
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
    '<a><card number="«1»"/><card number="«2»">«<cvv>3</cvv>»</card><card type="visa">«4»</card></a>',
  ]);
});

test('a form or a query is masked field by field', async (t) => {
  checkCases(t, [
    'a=1&card=«4111+1111»&b=2&CARD=«»&c=',
    "a='&card=«1'»&gift-card=2&flag",
    '%63ard=«1»&user%5Bcard%5D=«2»&card+number=«3»&card%20number=«4»&%E5%AF%86%E7%A0%81=«5»&b=%20',
    'user[card]=«1»&card[]=«2»&card[0][cvv]=«3»&user.card=«4»&card.cvv=«5»&b=2',
    'card=«4111»&next=https://shop/done?id=7&b=2',
    'next=/pay?card=«4111»&card=«1»&b=2',
    'GET /pay?card=«4111» HTTP/1.1',
    'GET /pay?card=«4111»&id=7 took 3 ms',
    'GET /pay?id=7&card=«4111 1111 took 3 ms»',
  ]);
});

test('a quoted value ends at its quote, unless anything may carry it on', async (t) => {
  checkCases(t, [
    raw`card="«41 \" 11»" password='«a b»' user=bob`,
    `{'card': '«4111»', 'id': 1}`,
    '{"password"=>"«S3CRET»", "id"=>1}',
    '{:password=>"«a&b=S3CRET»"}',
    'password="«S3CRET»" was refused',
    `password: «'one\\n' +\n  'two', id: 1»`,
    `password=«'it''s' user=bob»`,
    `User{password=«'a', b=c'}»`,
    'password=«"a"b c user=bob»',
    'password=«"never closed\nuser=bob»',
  ]);
});

test('any other plain value takes the rest of the text that holds it', async (t) => {
  checkCases(t, [
    'java -Dpassword=«S3CRET -jar app.jar»',
    'level=info password=«a b=c\nd=e»\n',
    'card=«a,b=c;d=e&x=1»',
    "card='«a&b=c»'",
    'password=«a&b=c d»',
    'password=«Bearer YWJjZA==»',
    'pay --card «visa --user bob»',
    'User(card=«4111, name=Bo)»',
    'DB_PASSWORD=«1»',
    'DB_PASSWORD=«a&b»',
    'DB_PASSWORD=«ab&»',
    'Server=db;Password=«a&b=c;Uid=bob»',
    'user=bob^Mpassword=«1»',
    '[32mpassword[39m=«1»',
    `(b'{"pass'\n b'word": «"1"}')»`,
    'password «for user bob: 1»',
    'PGPASSWORD=«1 psql»',
    'the password «is S3CRET»',
    'нов. ПАРОЛЬ: «тайна»',
    '用户password：«秘密»',
    raw`{\x22password\x22:«\x22S3CRET\x22}»`,
    '\u001b[36mcard\u001b[0m=«4111 user=bob»',
    'INFO\u001b[1mpass\u001b[0mword=«1»',
    '{"log":"password=«a b=c»","id":1}',
  ]);
});

test('a name is left alone in a sentence, and inside another word', async (t) => {
  checkCases(t, [
    'discard=1 cardholder=2 card_id=4',
    'Your card was declined. Call 555 0100.',
    '{"type":"card.created","error":"card declined","url":"/card/new"}',
    'msg="password reset" user=42',
  ]);
});

test('a field that has a line to itself ends at the next field', async (t) => {
  checkCases(t, [
    'Card: «4111 1111 1111 1111»\r\nPassword: «a=1; b=2»\r\nHost: x',
    'card = «4111 1111»\r\nuser = bob',
    'user:\n  card:\n    «number: 1\n\n    cvv: 2»\n  name: Bo\n',
    'password: «|\r\n  one\r\n  two»\r\nuser: bob',
    '- card: «1»\n  user: bob\n- card: «2»',
    'card:\nuser: bob',
    'card:\n«- a: 1\n- b: 2\nuser: bob»',
    'password=«ab\\\r\ncd=e\r\nuser=bob»',
    'password: «one\ntwo\nuser: bob»',
    '--b\r\nContent-Disposition: form-data; name="card"\r\n\r\n«41\r\n--11»\r\n--b\r\n' +
      'Content-Disposition: form-data; name="user"\r\n\r\nbob\r\n--b--\r\n',
  ]);
});

test('a value that is named by its neighbour is masked', async (t) => {
  checkCases(t, [
    '[{"name":"CARD","value":«4111→"***"»},{"name":"id","value":7},{"type":"card","value":8}]',
    '{"pairs":[["card","«1»"],["id","card"]],"ways":["card","cash"]}',
    '<a><name>card</name><value>«1»</value><name>id</name><value>2</value></a>',
    '["pay","--card","«4111»","--user","bob"]',
    '<a><input name="card" value="«1»"/><field name="card">«2»</field><field name="id">3</field></a>',
    '<p><b>Card:</b>«4111»<b>User:</b>bob</p>',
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
    raw`{"url":"https://x/?a=1\u0026card=«1»\u0026b=2","text":"a\ncard: «2\nb»"}`,
    '{"html":"<p>Ready<br>password=«1»"}',
    '<a b="{&quot;card&quot;:«1→&quot;***&quot;»}">{"card":«2→"***"»}</a>',
    '<a><![CDATA[{"card":«1→"***"»}]]></a>',
    '<a>&lt;card&gt;«1»&lt;/card&gt; &#99;ard=«2&amp;b=3»</a>',
    '<a>«ca»<![CDATA[«rd=41»]]><!-- x -->«11»</a>',
    'a=1&data=%7B%22card%22%3A+«1→%22***%22»%7D&next=%2Fpay%3Fcard%3D«2»%26b%3D3&c=4',
    'data={"card":«1→"***"»}&note=card:«2&b=3»',
    '10:00 INFO got {"card": «1→"***"»} from <a><card>«2»</card></a> with password=«3»',
    raw`INFO {"dir":"C:\\","card":«1→"***"»,"id":7}`,
    raw`body='{"card":«"a\\"}b"}'»`,
    raw`msg="paid" body="{\"card\":\"«1»\"}" user=bob`,
    raw`body={\"card\":«\"1\"}»`,
    'body=&lt;card&gt;«1&lt;/card&gt;»',
    'see <br> and <card>«1</card>»',
  ]);
});

test('names match in any letter case, script and normal form', async (t) => {
  const spellings = ['ПаРоЛь', 'ŞİFRE', 'ŞIFRE', 'STRASSE', 'STRAẞE', 'NUME\u0301RO', 'ΚΑΡΤΑ', 'ΚΆΡΤΑ'];

  checkCases(
    t,
    spellings.flatMap((name) => [`{"${name}":"«1»"}`, `<${name}>«1»</${name}>`, `${name}=«1»`]),
  );
});

test('names match whatever parts their words', async (t) => {
  const spellings = ['cardNumber', 'card_number', 'card-number', 'CARD_NUMBER', 'CardNumber'];

  for (const listed of spellings) {
    checkCases(
      t,
      spellings.map((name) => `{"${name}":"«1»","a":"<${name}>«2»</${name}>","card":3,"b":"x ${name}=«4»"}`),
      new Masker([listed]),
    );
  }
});

test('a path masks that path at any depth, or from the top after a dollar sign', async (t) => {
  checkCases(
    t,
    [
      '{"user":{"card":"«1»","a":{"card":2}},"card":3,"all":[{"user":[{"Card":"«4»"}]}],"user.card":"«5»"}',
      raw`{"user":"{\"card\":\"«1»\"}","order":"{\"card\":2}"}`,
      '{"pin":"«1»","a":{"pin":2},"items":[{"sku":"«3»"}],"keys":{"a":"«4»","b":"«5»"}}',
      '<a pin="«1»"><user card="«2»"><card>«3»</card></user><card>4</card><pin>«5»</pin><b><pin>6</pin></b></a>',
      'user[card]=«1»&user.card=«2»&card=3&pin=«4»',
      'INFO user={"card":"«1»","order":{"card":2}}',
      '{ user: { card: «4111 } }»',
    ],
    new Masker(['user.card', '$.pin', '$.items[*].sku', 'keys.*']),
  );
});

test('a star stands for any letters', async (t) => {
  checkCases(
    t,
    [
      '{"password":"«1»","oldPassword2":"«2»","x_pass_word_y":"«3»","pass":4,"api_x_key":"«5»","key":6,"apis":7}',
      '<a dbPasswordHash="«1»"><apiKey>«2»</apiKey></a>',
      'set mypasswords=«1 2»',
      'set api_old_key=«1 2»',
    ],
    new Masker(['*password*', 'api*key']),
  );
});

test('a stored name that is really a list masks each of its names', async (t) => {
  const using = new Masker(['card cvv', 'pin;pan', 'a/b', '(iban)', 'R&D', '𐐀', '#']);

  checkCases(
    t,
    [
      '{"card":"«1»","cvv":"«2»","card cvv":"«3»","pin":"«4»","pan":"«5»","id":6}',
      raw`{"a\/b":"«1»","(IBAN)":"«2»","r&d":"«3»","𐐨":"«4»","#":"«5»","r":6}`,
    ],
    using,
  );
});
