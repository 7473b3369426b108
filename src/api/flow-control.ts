// How much a client may send ahead to a grpc-js server.
//
// The server ignores `grpc-node.flow_control_window`, which leaves a client 64 KiB per round trip: half the speed
// on loopback, and about 3 MB/s at 20 ms. This reaches into private fields instead. So grpc-js is pinned to one
// version, and a test checks the windows that a client really gets.

import type { Http2Server, Settings } from 'node:http2';
import type { Readable } from 'node:stream';
import type { Server } from '@grpc/grpc-js';
import { MIB } from '../base/units.js';

const STREAM_WINDOW_BYTES = 8 * MIB;
const CONNECTION_WINDOW_BYTES = 32 * MIB;

interface ServerInternals {
  readonly commonServerOptions: { settings?: Settings };
  readonly http2Servers: ReadonlyMap<Http2Server, unknown>;
}

/** Beside its window, a stream that is not being read would take in 16 more requests, however large. */
export function readOneAhead(stream: Readable): void {
  Object.assign(Reflect.get(stream, '_readableState'), { highWaterMark: 1 });
}

/** Once it is bound. */
export function http2ServersOf(server: Server): Http2Server[] {
  return [...(server as unknown as ServerInternals).http2Servers.keys()];
}

/** Runs `bind`, which must bind the server, and returns its port. */
export async function withWideWindows(server: Server, bind: () => Promise<number>): Promise<number> {
  const { commonServerOptions } = server as unknown as ServerInternals;

  commonServerOptions.settings = { ...commonServerOptions.settings, initialWindowSize: STREAM_WINDOW_BYTES };

  const port = await bind();

  for (const http2Server of http2ServersOf(server)) {
    http2Server.on('session', (session) => session.setLocalWindowSize(CONNECTION_WINDOW_BYTES));
  }

  return port;
}
