// A grpc-js server whose Publish does nothing, as a process. It decodes no request, and its answer is empty.

import { promisify } from 'node:util';
import { type handleUnaryCall, Server, ServerCredentials } from '@grpc/grpc-js';
import { tuneV8 } from '../../src/cli/serve/tune-v8.js';
import { announcePort } from '../program.js';
import { LOOPBACK } from '../sandbox.js';
import { PUBLISH } from './publish.js';

const ANSWER = Buffer.alloc(0);

tuneV8();

const publish: handleUnaryCall<Buffer, Buffer> = (_call, answer) => answer(null, ANSWER);
const server = new Server({ 'grpc.enable_channelz': 0 });

server.addService({ publish: PUBLISH }, { publish });
announcePort(
  await promisify(server.bindAsync.bind(server))(`${LOOPBACK}:0`, ServerCredentials.createInsecure()),
);
