// Clients without the SDK, which make one request for each message, and the two servers that each is pointed at: the
// leader of a Towpath partition, and a handler in `bench/empty/` that does nothing.

import { create, toBinary } from '@bufbuild/protobuf';
import { Client as HttpClient } from 'undici';
import { present } from '../../src/base/assert.js';
import { asBuffer } from '../../src/base/bytes.js';
import type { Target } from '../../src/cli/bench/load.js';
import { onlyRecord } from '../../src/cli/bench/records.js';
import { openTopicTarget } from '../../src/cli/bench/topic-target.js';
import { PublishRequestSchema } from '../../src/gen/towpath/v1/broker_pb.js';
import { PUBLISH } from '../empty/publish.js';
import { openGrpcConnection } from '../grpc-connection.js';
import { startProgram } from '../program.js';
import { LOOPBACK, type Sandbox } from '../sandbox.js';
import { sendOver, type Starter } from '../system.js';
import { startSettled, TOPIC, type TowpathNode } from './towpath-cluster.js';

export interface ThinClient {
  /** Names the client's call in the report. */
  readonly call: string;

  /** The server that does nothing, below `bench/`. */
  readonly emptyProgram: string;
  addressOf(node: TowpathNode): Promise<string>;

  /** Makes one connection. */
  open(address: string, sandbox: Sandbox): Target['send'];
}

export const HTTP_CLIENT: ThinClient = {
  call: 'undici',
  emptyProgram: 'empty/http',
  addressOf: (node) => node.httpAddress(),

  open(address, sandbox) {
    const client = new HttpClient(`http://${address}`);
    const path = `/v1/topics/${TOPIC}/messages`;

    sandbox.onClose(() => client.destroy());

    return async (records) => {
      const { statusCode, body } = await client.request({
        method: 'POST',
        path,
        body: onlyRecord(records).value,
      });
      const answer = await body.text();

      if (statusCode !== 200) {
        throw new Error(`A POST was answered with ${statusCode}: ${answer}`);
      }
    };
  },
};

export const GRPC_CLIENT: ThinClient = {
  call: 'grpc-js',
  emptyProgram: 'empty/grpc',
  addressOf: async ({ address }) => address,

  open(address, sandbox) {
    const client = openGrpcConnection(address, sandbox);
    const { path, requestSerialize, responseDeserialize } = PUBLISH;

    // A call whose only record fails is itself a failure, so the answer need not be decoded.
    return (records) => {
      const request = create(PublishRequestSchema, { topic: TOPIC, records: [onlyRecord(records)] });
      const bytes = asBuffer(toBinary(PublishRequestSchema, request));

      return new Promise<void>((resolve, reject) => {
        client.makeUnaryRequest(path, requestSerialize, responseDeserialize, bytes, (error) =>
          error ? reject(error) : resolve(),
        );
      });
    };
  },
};

export function towpathThrough(thin: ThinClient): Starter {
  return {
    async start(setup, sandbox) {
      const { client, leaders, countElections } = await startSettled(setup, sandbox);
      const address = await thin.addressOf(present(leaders[0], 'a partition has a leader'));
      const target = await openTopicTarget(client, {
        topic: TOPIC,
        acks: -1,
        call: 'send',
        signal: sandbox.signal,
      });

      return {
        send: await sendOver(setup.connections, async () => thin.open(address, sandbox)),
        readBack: (verifier, signal) => target.readBack(verifier, signal),
        countElections,
      };
    },
  };
}

export function emptyHandlerThrough(thin: ThinClient): Starter {
  return {
    async start(setup, sandbox) {
      const address = `${LOOPBACK}:${await startProgram(sandbox, thin.emptyProgram, [])}`;

      return {
        send: await sendOver(setup.connections, async () => thin.open(address, sandbox)),
        readBack: () => Promise.reject(new Error('A handler that does nothing has nothing to read back.')),
      };
    },
  };
}
