// A cluster of real processes with access control on, and calls to it as its admin or as anyone else.

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { create } from '@bufbuild/protobuf';
import { methods } from '../../src/protocol/methods.js';
import { ProcessCluster } from '../e2e/process-cluster.js';
import { ADMIN_PASSWORD } from './scenes.js';

export async function guardedCluster(t, { nodes = 3 } = {}) {
  const adminToken = `admin:${ADMIN_PASSWORD}`;
  const password = join(t.testdir({ password: ADMIN_PASSWORD }), 'password');
  const cluster = await ProcessCluster.start(t, {
    nodes,
    serveArguments: [
      '--admin-password-file',
      password,
      '--push-allow',
      '127.0.0.0/8',
      '--log-level',
      'debug',
    ],
    credentials: { token: adminToken },
  });

  async function callerOf(token, node = 1) {
    const { router } = await cluster.connect([node], { token });
    const { channel } = await router.connect();

    return (name, request = {}) =>
      channel.unary(methods[name], create(methods[name].request.schema, request), {
        signal: new AbortController().signal,
        timeoutMs: 30_000,
      });
  }

  /** Those of the texts that are in any node's log, or any file of its data directory. */
  function findAnywhere(texts) {
    const haystacks = cluster.ids.flatMap((id) => [
      Buffer.from(cluster.log(id)),
      ...readdirSync(cluster.dataDir(id), { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => readFileSync(join(entry.parentPath, entry.name))),
    ]);

    return texts.filter((text) => haystacks.some((haystack) => haystack.includes(text)));
  }

  return { cluster, adminToken, callerOf, findAnywhere, admin: await callerOf(adminToken) };
}
