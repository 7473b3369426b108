// gRPC reflection, in both of the versions that clients ask for.

import { once } from 'node:events';
import { Client, credentials } from '@grpc/grpc-js';
import { test } from 'tap';
import { startBroker } from '../../src/testing/index.js';

/** A request whose field 7, `list_services`, is `*`. */
const LIST_SERVICES = Buffer.from('\x3a\x01*', 'latin1');

const asIs = (bytes) => bytes;

for (const version of ['v1', 'v1alpha']) {
  test(`a node's first call of reflection ${version} lists the services`, async (t) => {
    const broker = await startBroker();
    const client = new Client(broker.address, credentials.createInsecure());
    const path = `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`;
    const stream = client.makeBidiStreamRequest(path, asIs, asIs);

    t.teardown(() => broker.close());
    t.teardown(() => client.close());
    stream.end(LIST_SERVICES);

    const [[response], [{ code }]] = await Promise.all([once(stream, 'data'), once(stream, 'status')]);

    t.match(String(response), /towpath\.v1\.BrokerService/);
    t.equal(code, 0);
  });
}
