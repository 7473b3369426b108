// A follower of the bare pipeline, as a process: `follower.js FILE fsync|no-fsync`.
// It appends whatever its leader sends, and says how much it holds.

import { once } from 'node:events';
import { open } from 'node:fs/promises';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { present } from '../../src/base/assert.js';
import { tuneV8 } from '../../src/cli/serve/tune-v8.js';
import { announcePort } from '../program.js';
import { LOOPBACK } from '../sandbox.js';
import { LogFile } from './log-file.js';
import { encodeCount } from './protocol.js';

tuneV8();

const [path, flush] = process.argv.slice(2);
const file = await open(present(path, 'a follower is given a file'), 'ax');
const server = createServer({ noDelay: true }).listen(0, LOOPBACK);

await once(server, 'listening');
announcePort((server.address() as AddressInfo).port);

const [leader] = (await once(server, 'connection')) as [Socket];
const log: LogFile = new LogFile(file, flush === 'fsync', () => leader.write(encodeCount(log.heldBytes)));

leader.on('data', (bytes) => log.append(bytes));
