// Gives the bare pipeline's clients the widest windows that a node gives any, from their first byte and with no pool.
// grpc-js ignores its own option for this on a server, so this reaches into a private field.

import type { Settings } from 'node:http2';
import type { Server } from '@grpc/grpc-js';
import { CONNECTION_WINDOW_BYTES, http2ServersOf, WIDEST_BYTES } from '../../src/api/grpc/flow-control.js';

/** Runs `bind`, which must bind the server, and returns its port. */
export async function withWideWindows(server: Server, bind: () => Promise<number>): Promise<number> {
  const { commonServerOptions } = server as unknown as { commonServerOptions: { settings?: Settings } };

  commonServerOptions.settings = { ...commonServerOptions.settings, initialWindowSize: WIDEST_BYTES };

  const port = await bind();

  for (const http2Server of http2ServersOf(server)) {
    http2Server.on('session', (session) => session.setLocalWindowSize(CONNECTION_WINDOW_BYTES));
  }

  return port;
}
