// The leader of the bare pipeline, as a process: `leader.js FILE fsync|no-fsync [FOLLOWER_PORT]...`.
// For each frame it checks the CRC, scans the records, appends, forwards, and replies once a majority holds it.
// From then on consumers may have it.

import { once } from 'node:events';
import { open } from 'node:fs/promises';
import { connect, type Socket } from 'node:net';
import { promisify } from 'node:util';
import { Server, ServerCredentials, type ServerDuplexStream, type ServerWritableStream } from '@grpc/grpc-js';
import { present } from '../../src/base/assert.js';
import { readUint64 } from '../../src/base/bytes.js';
import { Queue } from '../../src/base/queue.js';
import { tuneV8 } from '../../src/cli/serve/tune-v8.js';
import { MAX_GRPC_MESSAGE_BYTES } from '../../src/record/format.js';
import { scanBatch } from '../../src/record/scan.js';
import { announcePort } from '../program.js';
import { LOOPBACK } from '../sandbox.js';
import { Feed } from './feed.js';
import { LogFile } from './log-file.js';
import { APPEND, checkedBatch, COUNT_BYTES, FOLLOW, heldByMajority } from './protocol.js';
import { withWideWindows } from './wide-windows.js';

type Call = ServerDuplexStream<Buffer, number>;

interface Follower {
  readonly socket: Socket;
  heldBytes: number;
}

tuneV8();

const [path, flush, ...followerPorts] = process.argv.slice(2);
const file = await open(present(path, 'a leader is given a file'), 'ax+');
const log = new LogFile(file, flush === 'fsync', replyToHeld);
const followers = await Promise.all(followerPorts.map((port) => reachFollower(Number(port))));

/** The client's window bounds these. */
const unanswered = new Queue<{ call: Call; frame: Buffer; endPosition: number; recordCount: number }>();
const feeds = new Set<Feed>();
let endPosition = 0;
let commitPosition = 0;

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

/** What arrives in one turn of the event loop leaves in one system call. */
function forward(socket: Socket, frame: Buffer): void {
  if (socket.writableCorked === 0) {
    socket.cork();
    setImmediate(() => socket.uncork());
  }

  socket.write(frame);
}

function serveProducer(call: Call): void {
  let recordCount = 0;

  call.on('data', (frame: Buffer) => {
    recordCount += scanBatch(checkedBatch(frame)).recordCount;
    endPosition += frame.length;
    unanswered.push({ call, frame, endPosition, recordCount });

    log.append(frame);
    followers.forEach(({ socket }) => forward(socket, frame));
  });
}

function serveConsumer(call: ServerWritableStream<Buffer, Buffer>): void {
  const feed = new Feed(call, file, () => Math.min(commitPosition, log.writtenBytes));

  feeds.add(feed);
  call.on('cancelled', () => feeds.delete(feed));
  void feed.catchUp();
}

function replyToHeld(): void {
  const heldBytes = heldByMajority([log, ...followers]);

  for (const held of unanswered.shiftWhile((waiting) => waiting.endPosition <= heldBytes)) {
    commitPosition = held.endPosition;
    feeds.forEach((feed) => feed.offer(held.frame, held.endPosition));
    held.call.write(held.recordCount);
  }

  feeds.forEach((feed) => void feed.catchUp());
}

const server = new Server({
  'grpc.max_receive_message_length': MAX_GRPC_MESSAGE_BYTES,
  'grpc.enable_channelz': 0,
});

server.addService({ append: APPEND, follow: FOLLOW }, { append: serveProducer, follow: serveConsumer });

const port = await withWideWindows(server, () =>
  promisify(server.bindAsync.bind(server))(`${LOOPBACK}:0`, ServerCredentials.createInsecure()),
);

announcePort(port);
