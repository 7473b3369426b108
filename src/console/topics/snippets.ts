// Commands and code that publish to a topic and read it. A topic's name has nothing in it that needs quoting, but a
// tag can be any text.

import {
  addressesOf,
  command,
  hasTls,
  literal,
  type Reach,
  shellWord,
  type Snippets,
  VALUE,
} from './reach.js';

function curl({ topic, endpoints, needsToken, publishTag, readTag }: Reach): Snippets | undefined {
  const endpoint = endpoints.find(({ url }) => url !== '');

  if (endpoint === undefined) {
    return undefined;
  }

  const call = (query: string, tag: string | undefined, ...options: string[]): string =>
    command(
      `curl ${shellWord(`${endpoint.url}/v1/topics/${topic}/messages?${query}${tag ? `&tag=${encodeURIComponent(tag)}` : ''}`)}`,
      endpoint.tls && '--cacert ca.pem',
      needsToken && '-H "Authorization: Bearer $TOWPATH_TOKEN"',
      ...options,
    );

  return {
    Publish: call('key=k-1', publishTag, "-H 'Content-Type: application/json'", `--data-binary '${VALUE}'`),
    Read: call('from=start', readTag, "-H 'Accept: text/event-stream'", '--no-buffer'),
  };
}

function cli(reach: Reach): Snippets {
  const { topic, publishTag, readTag } = reach;
  const options = `--server ${addressesOf(reach).join(',')}${hasTls(reach) ? ' --tls-ca ca.pem' : ''}`;
  const tagged = (tag: string | undefined): string => (tag ? ` --tag ${shellWord(tag)}` : '');

  return {
    Publish: command(`echo '${VALUE}' | towpath produce ${topic} --key k-1${tagged(publishTag)}`, options),
    Read: command(`towpath consume ${topic}${tagged(readTag)}`, options),
  };
}

function node(reach: Reach): Snippets {
  const tagged = (tag: string | undefined): string => (tag ? `, tags: [${literal(tag)}]` : '');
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
      `await client.producer().send('${reach.topic}', { key: 'k-1', value: '${VALUE}'${tagged(reach.publishTag)} });`,
      'await client.close();',
    ].join('\n'),
    Read: [
      ...opening,
      `for await (const message of client.read('${reach.topic}', { from: 'start'${tagged(reach.readTag)} })) {`,
      '  console.log(message.offset, String(message.value));',
      '}',
    ].join('\n'),
  };
}

function grpcurl(reach: Reach): Snippets {
  const { topic, needsToken, publishTag, readTag } = reach;
  const call = (method: string, request: object): string =>
    command(
      `grpcurl ${hasTls(reach) ? '-cacert ca.pem' : '-plaintext'}`,
      needsToken && '-H "Authorization: Bearer $TOWPATH_TOKEN"',
      `-d ${shellWord(JSON.stringify(request))}`,
      `${addressesOf(reach)[0]} towpath.v1.BrokerService/${method}`,
    );

  return {
    Publish: call('Publish', {
      topic,
      records: [{ key: btoa('k-1'), value: btoa(VALUE), tags: publishTag && [publishTag] }],
    }),
    Read: call('Read', { topic, tags: readTag && [readTag] }),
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
