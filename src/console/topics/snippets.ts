// Commands and code that publish to a topic and read it. A topic's name has nothing in it that needs quoting.

import { addressesOf, command, hasTls, type Reach, type Snippets, VALUE } from './reach.js';

function curl({ topic, endpoints, needsToken }: Reach): Snippets | undefined {
  const url = endpoints.find((endpoint) => endpoint.url !== '')?.url;
  const post = (path: string, body: string): string =>
    command(
      `curl '${url}${path}'`,
      needsToken && '-H "Authorization: Bearer $TOWPATH_TOKEN"',
      "-H 'Content-Type: application/json'",
      `--data-binary '${body}'`,
    );

  return url === undefined
    ? undefined
    : {
        Publish: post(`/v1/topics/${topic}/messages?key=k-1`, VALUE),
        Read: post(
          '/towpath.v1.BrokerService/Fetch',
          JSON.stringify({ topic, partition: 0, maxRecords: 10 }),
        ),
      };
}

function cli(reach: Reach): Snippets {
  const options = `--server ${addressesOf(reach).join(',')}${hasTls(reach) ? ' --tls-ca ca.pem' : ''}`;

  return {
    Publish: command(`echo '${VALUE}' | towpath produce ${reach.topic} --key k-1`, options),
    Read: command(`towpath consume ${reach.topic}`, options),
  };
}

function node(reach: Reach): Snippets {
  const opening = [
    ...(hasTls(reach) ? ["import { readFileSync } from 'node:fs';"] : []),
    "import { connect } from 'towpath';",
    '',
    'const client = await connect({',
    `  servers: ['${addressesOf(reach).join("', '")}'],`,
    ...(reach.needsToken ? ['  token: process.env.TOWPATH_TOKEN,'] : []),
    ...(hasTls(reach) ? ["  tls: { ca: readFileSync('ca.pem', 'utf8') },"] : []),
    '});',
    '',
  ];

  return {
    Publish: [
      ...opening,
      `await client.producer().send('${reach.topic}', { key: 'k-1', value: '${VALUE}' });`,
      'await client.close();',
    ].join('\n'),
    Read: [
      ...opening,
      `for await (const message of client.read('${reach.topic}', { from: 'start' })) {`,
      '  console.log(message.offset, String(message.value));',
      '}',
    ].join('\n'),
  };
}

function grpcurl(reach: Reach): Snippets {
  const { topic, needsToken } = reach;
  const call = (method: string, request: object): string =>
    command(
      `grpcurl ${hasTls(reach) ? '-cacert ca.pem' : '-plaintext'}`,
      needsToken && '-H "Authorization: Bearer $TOWPATH_TOKEN"',
      `-d '${JSON.stringify(request)}'`,
      `${addressesOf(reach)[0]} towpath.v1.BrokerService/${method}`,
    );

  return {
    Publish: call('Publish', { topic, records: [{ value: btoa(VALUE) }] }),
    Read: call('Read', { topic }),
  };
}

/** By the name of each client that has an address to use. */
export function snippetsOf(reach: Reach): Map<string, Snippets> {
  const overHttp = curl(reach);
  const overGrpc = addressesOf(reach).length > 0 && {
    CLI: cli(reach),
    Node: node(reach),
    grpcurl: grpcurl(reach),
  };

  return new Map(Object.entries({ ...(overHttp && { curl: overHttp }), ...overGrpc }));
}
