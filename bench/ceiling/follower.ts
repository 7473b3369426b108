// A follower of the ceiling, as a process: `follower.js FILE fsync|no-fsync`.
// It checks each entry that its leader sends, appends it, and says how much it holds.

import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { present } from '../../src/base/assert.js';
import { tuneV8 } from '../../src/cli/serve/tune-v8.js';
import { encodeCount } from '../bare/protocol.js';
import { announcePort } from '../program.js';
import { LOOPBACK } from '../sandbox.js';
import { checkedBatchOfEntry, entryLength } from './entry.js';
import { splitter } from './splitter.js';
import { TurnLog } from './turn-log.js';

tuneV8();

const [path, flush] = process.argv.slice(2);
const log = new TurnLog(present(path, 'a follower is given a file'), flush === 'fsync', acknowledge);
const server = createServer({ noDelay: true }).listen(0, LOOPBACK);

await once(server, 'listening');
announcePort((server.address() as AddressInfo).port);

const [leader] = (await once(server, 'connection')) as [Socket];
const check = splitter(entryLength, checkedBatchOfEntry);
let gathered: Buffer[] = [];

function acknowledge(): void {
  leader.write(encodeCount(log.heldBytes));
}

function endTurn(): void {
  log.append(gathered);
  gathered = [];
}

leader.on('data', (bytes: Buffer) => {
  check(bytes);

  if (gathered.push(bytes) === 1) {
    setImmediate(endTurn);
  }
});
