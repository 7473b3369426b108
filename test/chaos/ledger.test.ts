import { test } from 'tap';
import { CARD, Ledger } from './ledger.js';

const POISON = 77;

function order(number, card = '***') {
  return Buffer.from(JSON.stringify({ number, card }));
}

function ledgerOf(number, exits) {
  const ledger = new Ledger();

  ledger.acknowledged(number);
  exits.forEach((exit) => ledger.arrived(exit, order(number)));

  return ledger;
}

test('an order must come out of the group, the webhook and the forwarder', async (t) => {
  t.strictSame(ledgerOf(1, ['billing', 'partner', 'archive']).losses(), []);
  t.match(ledgerOf(1, ['billing', 'archive']).losses(), [/never reached partner/]);
  t.match(ledgerOf(1, ['dead letters', 'partner', 'archive']).losses(), [/never reached billing/]);
});

test('poison must end as a dead letter', async (t) => {
  t.strictSame(ledgerOf(POISON, ['dead letters', 'partner', 'archive']).losses(), []);
  t.match(ledgerOf(POISON, ['partner', 'archive']).losses(), [/never reached dead letters/]);
});

test('a delivery may be repeated, and a forwarded copy may not', async (t) => {
  t.strictSame(ledgerOf(1, ['billing', 'billing', 'partner', 'partner']).problems, []);
  t.match(ledgerOf(1, ['archive', 'archive']).problems, [/twice in the archive/]);
});

test('a card that comes out is a problem', async (t) => {
  const ledger = new Ledger();

  ledger.arrived('partner', order(1, CARD));
  t.match(ledger.problems, [/reached partner with its card/]);
});
