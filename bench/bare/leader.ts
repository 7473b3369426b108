// The leader of the bare pipeline, as a process: `leader.js FILE fsync|no-fsync [FOLLOWER_PORT]...`.
// For each frame it checks the CRC, scans the records, appends, forwards, and replies once a majority holds it.

import { once } from 'node:events';
import { open } from 'node:fs/promises';
import { connect, type Socket } from 'node:net';
import { promisify } from 'node:util';
import { Server, ServerCredentials, type ServerDuplexStream } from '@grpc/grpc-js';
import { withWideWindows } from '../../src/api/flow-control.js';
import { present } from '../../src/base/assert.js';
import { readUint64 } from '../../src/base/bytes.js';
import { Queue } from '../../src/base/queue.js';
import { MAX_GRPC_MESSAGE_BYTES } from '../../src/record/format.js';
import { scanBatch } from '../../src/record/scan.js';
import { LOOPBACK } from '../sandbox.js';
import { LogFile } from './log-file.js';
import { APPEND, checkedBatch, COUNT_BYTES } from './protocol.js';

type Call = ServerDuplexStream<Buffer, number>;

interface Follower {
  readonly socket: Socket;
  heldBytes: number;
}

const [path, flush, ...followerPorts] = process.argv.slice(2);
const file = await open(present(path, 'a leader is given a file'), 'ax');
const log = new LogFile(file, flush === 'fsync', replyToHeld);
const followers = await Promise.all(followerPorts.map((port) => reachFollower(Number(port))));

/** The client's window bounds these. */
const unanswered = new Queue<{ call: Call; endPosition: number; recordCount: number }>();
let endPosition = 0;
let recordCount = 0;

async function reachFollower(port: number): Promise<Follower> {
  const socket = connect({ host: LOOPBACK, port, noDelay: true });
  const follower = { socket, heldBytes: 0 };

  socket.on('readable', () => {
    for (let count = socket.read(COUNT_BYTES); count !== null; count = socket.read(COUNT_BYTES)) {
      follower.heldBytes = readUint64(count as Buffer, 0);
    }

    replyToHeld();
  });
  await once(socket, 'connect');

  return follower;
}

function append(call: Call, frame: Buffer): void {
  recordCount += scanBatch(checkedBatch(frame)).recordCount;
  endPosition += frame.length;
  unanswered.push({ call, endPosition, recordCount });

  log.append(frame);
  followers.forEach((follower) => follower.socket.write(frame));
}

function replyToHeld(): void {
  const positions = [log, ...followers]
    .map((replica) => replica.heldBytes)
    .sort((left, right) => right - left);
  const heldByMajority = present(positions[Math.floor(positions.length / 2)], 'there is a replica');

  for (const frame of unanswered.shiftWhile((waiting) => waiting.endPosition <= heldByMajority)) {
    frame.call.write(frame.recordCount);
  }
}

const server = new Server({
  'grpc.max_receive_message_length': MAX_GRPC_MESSAGE_BYTES,
  'grpc.enable_channelz': 0,
});

server.addService(
  { append: APPEND },
  { append: (call: Call) => call.on('data', (frame: Buffer) => append(call, frame)) },
);

const port = await withWideWindows(server, () =>
  promisify(server.bindAsync.bind(server))(`${LOOPBACK}:0`, ServerCredentials.createInsecure()),
);

console.log(`Listening on port ${port}.`);
