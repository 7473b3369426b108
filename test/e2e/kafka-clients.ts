// Four stock Kafka clients, each as two programs that behave as kcat does.
//
// A producer writes each line "key:value" of its input, and exits with 0 only if all were acknowledged. A member of a
// group prints "topic partition offset value" for each record, and leaves on SIGINT.

import { type ChildProcess, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { ROOT } from './outside-programs.js';

const ALL = ['gzip', 'snappy', 'lz4', 'zstd'];

function librdkafkaSettings(
  role,
  { name, servers, ca, mechanism, username, password, compression, assignor },
) {
  const common = {
    'bootstrap.servers': servers.join(),
    'security.protocol': 'SASL_SSL',
    'ssl.ca.location': ca,
    'sasl.mechanism': mechanism,
    'sasl.username': username,
    'sasl.password': password,
    'reconnect.backoff.max.ms': 500,
  };

  return role === 'produce'
    ? { ...common, 'enable.idempotence': true, 'compression.codec': compression }
    : {
        ...common,
        'group.id': name,
        'partition.assignment.strategy': assignor,
        'auto.offset.reset': 'earliest',
        'auto.commit.interval.ms': 500,
        'fetch.wait.max.ms': 200,
        'fetch.min.bytes': 10_000,
        'heartbeat.interval.ms': 500,
        'session.timeout.ms': 10_000,
      };
}

function kcat(role, options) {
  const { name, topics } = options;
  const settings = Object.entries(librdkafkaSettings(role, options)).flatMap((pair) => [
    '-X',
    pair.join('='),
  ]);
  const work =
    role === 'produce' ? ['-P', '-K:', '-t', name] : ['-uf', '%t %p %o %s\n', '-G', name, ...topics];

  // Without -E, it gives up when it has lost all its connections, which may be just one.
  return ['kcat', '-qE', ...settings, ...work];
}

function python(role, options) {
  const settings = JSON.stringify(librdkafkaSettings(role, options));
  const topics = role === 'produce' ? [options.name] : options.topics;

  return ['/usr/bin/python3', join(ROOT, 'test/e2e/kafka-confluent.py'), role, settings, ...topics];
}

function node(script) {
  const path = fileURLToPath(new URL(script, import.meta.url));

  return (role, options) => [process.execPath, path, role, JSON.stringify(options)];
}

/** Each has an application, a topic and a group of its name. `inflates` is what it can read on Node 20 with no plug-in. */
export const CLIENTS = [
  {
    name: 'kcat',
    mechanism: 'PLAIN',
    compression: 'lz4',
    inflates: ALL,
    assignor: 'range',
    commandFor: kcat,
  },
  {
    name: 'confluent',
    mechanism: 'SCRAM-SHA-512',
    compression: 'zstd',
    inflates: ALL,
    assignor: 'cooperative-sticky',
    commandFor: python,
  },
  {
    name: 'kafkajs',
    mechanism: 'SCRAM-SHA-256',
    compression: 'gzip',
    inflates: ['gzip'],
    assignor: 'RoundRobinAssigner',
    commandFor: node('kafka-kafkajs.js'),
  },
  {
    name: 'platformatic',
    mechanism: 'SCRAM-SHA-512',
    compression: 'snappy',
    inflates: ['gzip', 'snappy', 'lz4'],
    assignor: 'roundrobin',
    restartsMembers: true,
    commandFor: node('kafka-platformatic.js'),
  },
];

/** It ends with its test. */
export function startProgram(t, role: 'produce' | 'consume', client) {
  const [program, ...args] = client.commandFor(role, { ...client, instanceId: randomUUID() });
  const lines: string[] = [];
  let isRestarted = role === 'consume' && client.restartsMembers;
  let child: ChildProcess;
  let stderr = '';

  async function run(): Promise<number | null> {
    child = spawn(program, args);
    createInterface({ input: child.stdout }).on('line', (line) => lines.push(line));
    child.stderr.on('data', (chunk) => (stderr += chunk));

    // A program that has ended too soon shows in its exit code.
    child.stdin.on('error', () => {});

    const [code] = await once(child, 'close');

    return isRestarted ? run() : code;
  }

  const exitCode = run();

  t.teardown(() => {
    isRestarted = false;
    child.kill('SIGKILL');

    if (!t.passing()) {
      t.comment(`${client.name} ${role}, exit code ${child.exitCode}:\n${stderr.slice(-2000)}`);
    }
  });

  return {
    lines,
    write: (line: string) => child.stdin.write(`${line}\n`),

    /** Resolves with the exit code. */
    finish(): Promise<number | null> {
      isRestarted = false;
      child.stdin.end();

      if (role === 'consume') {
        child.kill('SIGINT');
      }

      return exitCode;
    },
  };
}
