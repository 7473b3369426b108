// What must hold for every row of every table of settings, and so for each that is added.

import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { test } from 'tap';
import { OWNERSHIP_SETTINGS } from '../../src/settings/ownership.js';
import { SUBSCRIPTION_SETTINGS } from '../../src/settings/subscription.js';
import type { NamedSetting, SettingTable } from '../../src/settings/table.js';
import { TOPIC_SETTINGS } from '../../src/settings/topic.js';
import { sourceOf } from '../docs/markdown.js';

const TABLES: [SettingTable, string][] = [
  [TOPIC_SETTINGS, 'src/settings/topic.ts'],
  [OWNERSHIP_SETTINGS, 'src/settings/ownership.ts'],
  [SUBSCRIPTION_SETTINGS, 'src/settings/subscription.ts'],
];

/** Inputs that a row takes: its default, and as many others as its kind lets us tell. */
function inputsOf({ control, choices, range, placeholder, default: usual }: NamedSetting): unknown[] {
  const others = {
    toggle: [!usual],
    choice: choices,
    quantity:
      { 'N/s': ['50/s', '30/m'], policy: ['decay', 'none', '1s,5m'] }[placeholder] ??
      range?.match(/\d\w*|(?<=")\w+/g),
    word: ['orders'],
    text: [' Für alle '],
    list: [placeholder === 'name=value' ? ['authorization=Basic YTpi==', 'x-key=a:b'] : ['card', 'pan']],
  };

  return [usual, ...others[control]];
}

/** The doc comment above a property. */
function commentOn(name: string, source: string): string {
  const [, comment] = new RegExp(`/\\*\\*((?:(?!\\*/)[^])*)\\*/\\s+${name}\\??:`).exec(source) ?? [];

  return comment?.replaceAll(/\s+\*?\s*/g, ' ') ?? '';
}

/** From "Default: 72 hours." or "1 (default)", as an input. */
function defaultIn(comment: string): unknown {
  const [, stated = ''] = /Default: ([^.]+)\./.exec(comment) ?? /(\S+) \(default\)/.exec(comment) ?? [];

  return { true: true, false: false }[stated] ?? stated.replace(/ ([dhms])[a-z]{2,}$/, '$1');
}

test("a value is the same after it has been through the wire, the SDK's form and its spelling", async (t) => {
  for (const [table] of TABLES) {
    for (const setting of table.settings) {
      for (const input of inputsOf(setting)) {
        const held = { [setting.name]: setting.parse(input) };
        const bytes = toBinary(table.schema, table.toWire(held));
        const spelled = setting.format(held[setting.name]);

        table.check(held);
        t.strictSame(
          [
            { [setting.name]: table.fromWire(fromBinary(table.schema, bytes))[setting.name] },
            table.fromSdk(table.toSdk(held)),
            { [setting.name]: setting.parse(spelled) },
          ],
          [held, held, held],
          `${setting.name} ${String(input)}`,
        );
      }
    }
  }
});

test('a topic that was stored before it had a setting has the default', async (t) => {
  const stored = TOPIC_SETTINGS.toWire({ partitions: 2 });

  t.hasStrict(TOPIC_SETTINGS.toSdk(TOPIC_SETTINGS.withDefaults(stored)), {
    partitions: 2,
    retentionBytes: null,
    syncFlush: true,
  });
});

test("the comments of the SDK and the protos state each row's default number or switch", async (t) => {
  for (const [{ settings, defaults, schema }, path] of TABLES) {
    const generated = sourceOf(`src/gen/${schema.file.name}_pb.ts`).split(`export type ${schema.name} =`)[1];

    for (const { name, parse, toSdk, defaultNote } of settings) {
      const comments = [commentOn(name, sourceOf(path)), commentOn(name, generated)];

      t.notOk(comments.includes(''), `${name} has both comments`);

      if (['number', 'boolean'].includes(typeof toSdk(defaults[name])) && defaultNote === undefined) {
        t.strictSame(comments.map(defaultIn).map(parse), [defaults[name], defaults[name]], name);
      }
    }
  }
});
