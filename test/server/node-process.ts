// One `towpath serve` on free ports, for the tests of what a node does with its machine.

import { connect } from '../../src/client/index.js';
import { start } from '../cli/cli-process.js';

export function serveArguments(dataDir, ...others) {
  const freePorts = ['--listen', '--http-listen', '--peer-listen'].flatMap((flag) => [flag, '127.0.0.1:0']);

  return ['serve', '--data-dir', dataDir, ...freePorts, ...others];
}

export async function serve(t, dataDir, variables = {}) {
  const node = start(t, serveArguments(dataDir), variables);
  const { address, httpAddress } = JSON.parse(await node.printed('stderr', /^.*"Listening".*\n/m));
  const client = await connect({ servers: [address] });

  t.teardown(() => client.close({ timeoutMs: 1 }));

  function stop(signal) {
    node.child.kill(signal);

    return node.ended;
  }

  return { ...node, client, address, httpAddress, stop };
}

/** How a further node fares on a directory: its error, or `Listening`. */
export function tryToServe(t, dataDir, variables = {}) {
  return start(t, serveArguments(dataDir), variables).printed('stderr', /^error: .*|Listening/m);
}
