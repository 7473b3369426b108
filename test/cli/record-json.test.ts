// Reading a message from a line of JSON.

import { test } from 'tap';
import { recordFromJson } from '../../src/cli/produce/record-json.js';

function read(line) {
  return recordFromJson(Buffer.from(line));
}

test('a line may be blank, give its headers as an object, or give its time as a number', (t) => {
  t.equal(read(' \t'), undefined);
  t.hasStrict(read('\ufeff{"value":"v","headers":{"a":"1"},"timestamp":5}'), {
    value: 'v',
    headers: [['a', '1']],
    timestamp: 5,
  });
  t.end();
});

test('what could only be stored by a guess is refused', (t) => {
  const refusals = {
    '"v"': /not a JSON object/,
    '[{"value":"v"}]': /begins a JSON array.*jq/,
    '[': /begins a JSON array/,
    '{"vaule":"v"}': /"vaule" is not a field/,
    '{"id":17}': /"id" is not a field/,
    '{"offset":17,"appendTime":null}': /no key and no value/,
    '{"value":{"n":12345678901234567890}}': /The value is not a string/,
    '{"key":17}': /The key is not a string/,
    '{"value":"\\ud800"}': /surrogate/,
    '{"value":"a","valueBase64":"YQ=="}': /both/,
    '{"valueBase64":"not base64!"}': /not base64/,
    '{"headers":[["a"]]}': /not a list of pairs/,
    '{"value":"v","onlyFor":"sms"}': /not a type of delivery/,
    '{"tags":"a"}': /not a list/,
    '{"timestamp":"01/02/2025"}': /not a time/,
    '{"value":"v","deliverAt":"01/02/2025"}': /In "deliverAt", "01.02.2025" is not a time/,
    '{"value":"v","deliverAt":"30m"}': /not a time.*\+2h/,
    '{"value":"v","deliverAt":1798761600}': /looks like seconds/,
    '{"value":"v","idempotencyKey":17}': /The idempotency key is not a string/,
    '{"idempotencyKey":"a","deliverAt":"+1h"}': /no key and no value/,
  };

  for (const [line, message] of Object.entries(refusals)) {
    t.throws(() => read(line), { message }, line);
  }

  t.throws(() => recordFromJson(Buffer.from('{"value":"é"}', 'latin1')), /not UTF-8/);
  t.end();
});
