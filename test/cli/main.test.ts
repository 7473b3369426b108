// What holds for every command: help, wrong usage, and the options that clients share.

import { createRequire } from 'node:module';
import { test } from 'tap';
import { createProgram } from '../../src/cli/main.js';
import { brokerWith } from './broker.js';
import { clientOf, failsWith, holdPort, run } from './cli-process.js';

test("--version prints the package's version", async (t) => {
  const { version } = createRequire(import.meta.url)('#package');

  t.has(await run(t, '--version'), { code: 0, stdout: `${version}\n` });
});

test('the help of every command has an example', async (t) => {
  function helpsFrom(command, path) {
    let text = '';

    command.configureOutput({ writeOut: (part) => (text += part) }).outputHelp();

    return [
      { path: path.join(' '), isGood: /Examples?:\n.*towpath /.test(text) },
      ...command.commands.flatMap((below) => helpsFrom(below, [...path, below.name()])),
    ];
  }

  const helps = helpsFrom(createProgram(), []);

  t.match(await run(t, 'topic create --help'), { code: 0, stdout: /Examples?:\n.*towpath / });
  t.ok(helps.some(({ path }) => path === 'topic create'));
  t.strictSame(
    helps.filter(({ isGood }) => !isGood),
    [],
  );
});

test('wrong usage exits 2 and names the fix', async (t) => {
  const towpath = clientOf(t, (await holdPort(t)).address);

  failsWith(t, await towpath('topic create a --partitons 3'), 2, /Did you mean --partitions/);
  failsWith(t, await towpath('topic lsit'), 2, /Did you mean list/);
  failsWith(
    t,
    await towpath('consume'),
    2,
    /missing required argument 'topic'\nSee "towpath consume --help"/,
  );
  failsWith(t, await towpath('topic create a --retention 7'), 2, /not a duration.*forever/);
  failsWith(t, await towpath('consume a -o @yesterday'), 2, /not a time/);
  failsWith(t, await towpath('consume a --json -f %v'), 2, /Give one of them/);
  failsWith(t, await towpath('produce a --acks 2'), 2, /0, 1, -1 or all/);
  failsWith(t, await clientOf(t, 'no-port')('topic list'), 2, /TOWPATH_SERVER: "no-port" is not an address/);
  t.match(await towpath('topic'), { code: 2, stdout: /^$/, stderr: /Usage: towpath topic/ });
});

test('a server that cannot be reached is named', async (t) => {
  const { address } = await holdPort(t);

  failsWith(t, await clientOf(t, address)('topic list'), 1, new RegExp(`${address}.*towpath serve`));
});

test('client options go before, between or after subcommands, and beat the variable', async (t) => {
  const { address } = await brokerWith(t);
  const dead = (await holdPort(t)).address;
  const towpath = clientOf(t, dead);
  const expected = { code: 0, stdout: '[]\n', stderr: '' };

  t.has(await towpath(`-s ${address} --json --timeout 20s topic list`), expected);
  t.has(await towpath(`topic --json --server ${dead},${address} list`), expected);
  t.has(await towpath(`-s ${dead} topic list --json -s ${address}`), expected);
});

test('a node has a name in a list, as everything does', async (t) => {
  const { towpath } = await brokerWith(t);

  t.hasStrict(JSON.parse((await towpath('node list --json')).stdout), [{ name: '1', id: 1, up: true }]);
});
