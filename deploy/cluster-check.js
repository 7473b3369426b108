// What the Helm chart asks of a cluster. It exits with 0 if the answer is yes, and else says why not.
//
//   node cluster-check.js URL PASSWORD_FILE caught-up     has the node there caught up, so that another may stop?
//   node cluster-check.js URL PASSWORD_FILE fits COUNT    has every node above COUNT been removed?
//
// The file has the admin's password. Its name is empty if access control is off.

import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { readSecretFile } from '../dist/server/config/secret-file.js';

const TIMEOUT_MS = 5000;

/** As long as the handshake of a link may take. */
const LINK_MS = 2000;

const [url, passwordFile, question, count] = process.argv.slice(2);

async function describeCluster() {
  const { protocol, hostname } = new URL(url);
  const password = passwordFile && (await readSecretFile('adminPasswordFile', passwordFile));
  const authorization = password && `Basic ${Buffer.from(`admin:${password}`).toString('base64')}`;
  const request = (protocol === 'https:' ? https : http).request(
    `${url}/towpath.v1.AdminService/GetCluster`,
    {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...(password && { authorization }) },
      agent: false,
      signal: AbortSignal.timeout(TIMEOUT_MS),

      // A certificate need not name loopback, where no one else can answer.
      rejectUnauthorized: hostname !== '127.0.0.1',
    },
  );
  const [response] = await once(request.end('{}'), 'response');
  const answer = await json(response);

  if (response.statusCode !== 200) {
    throw new Error(answer.message);
  }

  const cluster = { nodes: [], problems: [], ...answer };

  if (cluster.problems.some(({ kind, topic }) => kind === 'NO_LEADER' && !topic)) {
    throw new Error('The node is not part of a quorum.');
  }

  return cluster;
}

/** A partition without a leader is not waited for. It may need an operator, and the others must be served meanwhile. */
async function whyNotCaughtUp() {
  let cluster = await describeCluster();

  // A node that has just started may lack its link to the leader who would say that it is behind.
  if (cluster.nodes.some(({ up }) => !up)) {
    await sleep(LINK_MS);
    cluster = await describeCluster();
  }

  const { nodeId, problems } = cluster;
  const groupOf = ({ topic, partition }) => `${topic}/${partition}`;
  const leaderless = new Set(problems.filter(({ kind }) => kind === 'NO_LEADER').map(groupOf));
  const own = problems.filter(({ kind, node }) => node === nodeId && /^REPLICA_|^NODE_JOINING$/.test(kind));

  return own.find((problem) => !leaderless.has(groupOf(problem)))?.message;
}

async function whyNotFits() {
  const { nodes } = await describeCluster();
  const commands = nodes
    .filter(({ id }) => id > Number(count))
    .map(({ id }) => `"towpath node remove ${id}"`);

  return commands.length === 0
    ? undefined
    : `The cluster still has nodes above ${count}. Run ${commands.join(' and ')}, and then upgrade again.`;
}

const whyNot = { 'caught-up': whyNotCaughtUp, fits: whyNotFits }[question];
const objection = await whyNot().catch((error) => `Cannot ask ${url}: ${error.message}`);

console.log(objection ?? 'Yes.');
process.exitCode = objection === undefined ? 0 : 1;
