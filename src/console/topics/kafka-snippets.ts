// Commands, code and settings with which Kafka's clients publish to a topic and read it. A read names no tag,
// since the broker gives a Kafka client only the records that its grant allows.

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

/** Names and their values, in the order that they are shown. */
type Settings = (readonly [string, string])[];

/** librdkafka's default would put a key in another partition than Towpath's, Java's and kafkajs's producers do. */
const PARTITIONER = ['partitioner', 'murmur2_random'] as const;

const TAG_HEADER = 'towpath-tag';
const GROUP_NOTE = 'Name your own group: each belongs to the application that first uses it.';

function protocolOf(reach: Reach): string {
  const transport = hasTls(reach) ? 'SSL' : 'PLAINTEXT';

  return reach.needsToken ? `SASL_${transport}` : transport;
}

/** The values are in the syntax of the snippet's language, by way of `text` and `variable`. */
function librdkafkaSettings(
  reach: Reach,
  text: (value: string) => string,
  variable: (name: string) => string,
): Settings {
  const tls: Settings = [['ssl.ca.location', text('ca.pem')]];
  const sasl: Settings = [
    ['sasl.mechanism', text('PLAIN')],
    ['sasl.username', variable('APP_KEY')],
    ['sasl.password', variable('APP_SECRET')],
  ];
  const security = [...(hasTls(reach) ? tls : []), ...(reach.needsToken ? sasl : [])];

  return security.length === 0 ? [] : [['security.protocol', text(protocolOf(reach))], ...security];
}

function kcat(reach: Reach): Snippets {
  const { topic, publishTag } = reach;
  const options = [
    `-b '${addressesOf(reach).join(',')}'`,
    ...librdkafkaSettings(reach, String, (name) => `"$${name}"`).map((pair) => `-X ${pair.join('=')}`),
  ];

  return {
    Publish: command(
      `echo '${VALUE}' | kcat -P -t ${topic} -k k-1 -X ${PARTITIONER.join('=')}`,
      publishTag && `-H ${shellWord(`${TAG_HEADER}=${publishTag}`)}`,
      ...options,
    ),
    Read: command(`kcat -C -t ${topic} -o beginning -u`, ...options),
  };
}

function kafkajs(reach: Reach): Snippets {
  const { topic, needsToken, publishTag } = reach;
  const headers = publishTag ? `, headers: { '${TAG_HEADER}': ${literal(publishTag)} }` : '';
  const opening = (names: string): string[] => [
    ...(hasTls(reach) ? ["import { readFileSync } from 'node:fs';"] : []),
    `import { ${names} } from 'kafkajs';`,
    '',
    'const kafka = new Kafka({',
    `  brokers: ['${addressesOf(reach).join("', '")}'],`,
    ...(hasTls(reach) ? ["  ssl: { ca: readFileSync('ca.pem', 'utf8') },"] : []),
    ...(needsToken
      ? ["  sasl: { mechanism: 'plain', username: process.env.APP_KEY, password: process.env.APP_SECRET },"]
      : []),
    '});',
    '',
  ];

  return {
    Publish: [
      ...opening('Kafka, Partitioners'),
      'const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });',
      '',
      'await producer.connect();',
      `await producer.send({ topic: '${topic}', messages: [{ key: 'k-1', value: '${VALUE}'${headers} }] });`,
      'await producer.disconnect();',
    ].join('\n'),
    Read: [
      ...opening('Kafka'),
      ...(needsToken ? [`// ${GROUP_NOTE}`] : []),
      "const consumer = kafka.consumer({ groupId: 'my-node-group' });",
      '',
      'await consumer.connect();',
      `await consumer.subscribe({ topic: '${topic}', fromBeginning: true });`,
      'await consumer.run({',
      '  eachMessage: async ({ message }) => console.log(message.offset, String(message.value)),',
      '});',
    ].join('\n'),
  };
}

function python(reach: Reach): Snippets {
  const { topic, needsToken, publishTag } = reach;
  const security = librdkafkaSettings(
    reach,
    (value) => `'${value}'`,
    (name) => `os.environ['${name}']`,
  );
  const opening = (client: string, ...more: string[]): string[] => [
    ...(needsToken ? ['import os'] : []),
    `from confluent_kafka import ${client}`,
    '',
    `${client.toLowerCase()} = ${client}({`,
    `    'bootstrap.servers': '${addressesOf(reach).join(',')}',`,
    ...security.map(([name, value]) => `    '${name}': ${value},`),
    ...more.map((line) => `    ${line}`),
    '})',
    '',
  ];

  return {
    Publish: [
      ...opening('Producer', `'${PARTITIONER.join("': '")}',`),
      `producer.produce('${topic}', key='k-1', value='${VALUE}',`,
      ...(publishTag ? [`                 headers={'${TAG_HEADER}': ${literal(publishTag)}},`] : []),
      '                 on_delivery=lambda error, message: print(error or message.offset()))',
      'producer.flush()',
    ].join('\n'),
    Read: [
      ...opening(
        'Consumer',
        ...(needsToken ? [`# ${GROUP_NOTE}`] : []),
        "'group.id': 'my-python-group',",
        "'auto.offset.reset': 'earliest',",
      ),
      `consumer.subscribe(['${topic}'])`,
      '',
      'try:',
      '    while True:',
      '        message = consumer.poll(1)',
      '        if message is not None:',
      '            print(message.offset(), message.error() or message.value(), flush=True)',
      'finally:',
      '    consumer.close()',
    ].join('\n'),
  };
}

function java(reach: Reach): Snippets {
  const { topic, needsToken, publishTag } = reach;
  const line = publishTag
    ? String.raw`printf '%s\t%s\n' ${shellWord(`${TAG_HEADER}:${publishTag}`)}`
    : 'echo';
  const servers = addressesOf(reach).join(',');
  const login = 'org.apache.kafka.common.security.plain.PlainLoginModule';

  return {
    'Save as client.properties': [
      `bootstrap.servers=${servers}`,
      `security.protocol=${protocolOf(reach)}`,
      ...(hasTls(reach) ? ['ssl.truststore.type=PEM', 'ssl.truststore.location=ca.pem'] : []),
      ...(needsToken
        ? [
            'sasl.mechanism=PLAIN',
            `sasl.jaas.config=${command(`${login} required`, 'username="APP_KEY" password="APP_SECRET";')}`,
          ]
        : []),
    ].join('\n'),
    Publish: command(
      `${line} '${VALUE}' | kafka-console-producer.sh --topic ${topic}`,
      publishTag && '--property parse.headers=true',
      `--bootstrap-server '${servers}' --producer.config client.properties`,
    ),
    Read: command(
      `kafka-console-consumer.sh --topic ${topic} --from-beginning`,
      `--bootstrap-server '${servers}' --consumer.config client.properties`,
    ),
  };
}

/** By the name of each client. They use the addresses of gRPC, so there are none without those. */
export function kafkaSnippetsOf(reach: Reach): Map<string, Snippets> {
  const clients = { kcat, kafkajs, Python: python, Java: java };

  return new Map(
    addressesOf(reach).length === 0
      ? []
      : Object.entries(clients).map(([name, write]) => [name, write(reach)]),
  );
}
