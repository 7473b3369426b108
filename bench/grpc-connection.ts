// A grpc-js client with a TCP connection of its own, and nothing switched on that a load does not need.

import { Client, credentials } from '@grpc/grpc-js';
import { MIB } from '../src/base/units.js';
import type { Sandbox } from './sandbox.js';

export function openGrpcConnection(address: string, sandbox: Sandbox): Client {
  const client = new Client(address, credentials.createInsecure(), {
    'grpc-node.flow_control_window': 8 * MIB,

    // Otherwise it would share one TCP connection with the other clients.
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_retries': 0,
    'grpc.enable_http_proxy': 0,
    'grpc.enable_channelz': 0,
  });

  sandbox.onClose(() => client.close());

  return client;
}
