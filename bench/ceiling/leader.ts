// The leader of the ceiling, as a process: `leader.js FILE fsync|no-fsync [FOLLOWER_PORT]...`.
// For each request it checks the CRC, scans the records and makes a header. For each turn of the event loop it writes
// once to each follower and once to its log. It replies when a majority holds the entry.

import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { present } from '../../src/base/assert.js';
import { joinSmall, readUint64 } from '../../src/base/bytes.js';
import { Queue } from '../../src/base/queue.js';
import { tuneV8 } from '../../src/cli/serve/tune-v8.js';
import { scanBatch } from '../../src/record/scan.js';
import { checkedBatch, COUNT_BYTES, heldByMajority } from '../bare/protocol.js';
import { messageLength } from '../kafka/frame.js';
import { announcePort } from '../program.js';
import { LOOPBACK } from '../sandbox.js';
import { encodeHeader } from './entry.js';
import { encodeResponse, recordsOf, requestIdOf } from './produce.js';
import { splitter } from './splitter.js';
import { TurnLog } from './turn-log.js';

interface Follower {
  readonly socket: Socket;
  heldBytes: number;
}

interface Unanswered {
  readonly client: Socket;
  readonly correlationId: number;
  readonly baseOffset: number;
  readonly endPosition: number;
}

tuneV8();

const [path, flush, ...followerPorts] = process.argv.slice(2);
const log = new TurnLog(present(path, 'a leader is given a file'), flush === 'fsync', replyToHeld);
const followers = await Promise.all(followerPorts.map((port) => reachFollower(Number(port))));

/** The clients' windows bound both of these. */
const unanswered = new Queue<Unanswered>();
let gathered: Buffer[] = [];

let lastIndex = 0;
let endOffset = 0;
let endPosition = 0;

async function reachFollower(port: number): Promise<Follower> {
  const socket = connect({ host: LOOPBACK, port, noDelay: true });
  const follower = { socket, heldBytes: 0 };

  function onCount(count: Buffer): void {
    follower.heldBytes = readUint64(count, 0);
    replyToHeld();
  }

  socket.on(
    'data',
    splitter(() => COUNT_BYTES, onCount),
  );
  await once(socket, 'connect');

  return follower;
}

function append(client: Socket, request: Buffer): void {
  const frame = recordsOf(request);
  const batch = checkedBatch(frame);
  const { recordCount } = scanBatch(batch);
  const header = encodeHeader(frame, lastIndex + 1, endOffset, recordCount);

  if (gathered.length === 0) {
    setImmediate(endTurn);
  }

  gathered.push(header, batch);
  endPosition += header.length + batch.length;
  unanswered.push({ client, correlationId: requestIdOf(request), baseOffset: endOffset, endPosition });
  lastIndex += 1;
  endOffset += recordCount;
}

function endTurn(): void {
  const chunks = joinSmall(gathered);

  gathered = [];

  for (const { socket } of followers) {
    socket.cork();
    chunks.forEach((chunk) => socket.write(chunk));
    socket.uncork();
  }

  log.append(chunks);
}

function replyToHeld(): void {
  const heldBytes = heldByMajority([log, ...followers]);

  for (const held of unanswered.shiftWhile((waiting) => waiting.endPosition <= heldBytes)) {
    held.client.write(encodeResponse(held.correlationId, held.baseOffset));
  }
}

const server = createServer({ noDelay: true }, (client) => {
  client.on(
    'data',
    splitter(messageLength, (request) => append(client, request)),
  );
});

server.listen(0, LOOPBACK, () => announcePort((server.address() as AddressInfo).port));
