// Stock Kafka clients against three real processes with TLS and SASL, through rebalances and kills.

import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { Admin } from '@platformatic/kafka';
import { test } from 'tap';
import { AUTHORITY, guarded } from './guarded-cluster.js';
import { CLIENTS, startProgram } from './kafka-clients.js';
import { PARTITIONS } from './kafka-input.js';
import { needs } from './outside-programs.js';
import { eventually, ProcessCluster } from './process-cluster.js';

const PROGRAMS = needs(
  "kcat, and Debian's Python with confluent-kafka",
  'command -v kcat && /usr/bin/python3 -c "import confluent_kafka"',
);

const WRITE_INTERVAL_MS = 200;

/** To describe a group is work for every node. */
const POLL_INTERVAL_MS = 300;

/** Each client spreads these over all the partitions. */
const KEYS = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'];

/** librdkafka sends a batch as it is unless compressing makes it smaller. */
function valueOf(number) {
  return String(number).padEnd(200, '.');
}

/** Resolves once the group is as wanted, and says how it was if it never is. */
function whenGroup(admin, name, isAsWanted) {
  return eventually(async () => {
    await pause(POLL_INTERVAL_MS);

    const group = await admin.describeGroup(name);

    if (!isAsWanted(group)) {
      throw new Error(JSON.stringify(group));
    }

    return true;
  });
}

/** Gives each client its topic, and an application that may write that and read those whose compression it knows. */
async function enrol({ admin, access }, settings) {
  const clients = [];

  for (const { name } of CLIENTS) {
    await admin.createTopic({ name, partitions: PARTITIONS, replicas: 3 });
  }

  for (const client of CLIENTS) {
    const { name, inflates } = client;
    const topics = CLIENTS.filter(({ compression }) => inflates.includes(compression)).map(
      (each) => each.name,
    );
    const [username, password] = (await access.createApplication({ name })).token.split(':');

    for (const topic of topics) {
      await access.setGrant({ topic, application: name, subscribe: true, publish: topic === name });
    }

    clients.push({ ...client, ...settings, topics, username, password });
  }

  return clients;
}

/** Gives every producer the same numbered records, at a steady rate. */
function startLoad(t, clients) {
  const producers = clients.map((client) => startProgram(t, 'produce', client));
  const load = {
    count: 0,
    finish() {
      clearInterval(timer);

      return Promise.all(producers.map((producer) => producer.finish()));
    },
  };
  const timer = setInterval(() => {
    const lines = KEYS.map((key) => `${key}:${valueOf(load.count++)}`).join('\n');

    producers.forEach((producer) => producer.write(lines));
  }, WRITE_INTERVAL_MS);

  t.teardown(() => clearInterval(timer));

  return load;
}

/** Resolves once each group has so many members, and has committed records of each partition that were written after the call. */
async function whenFlowing({ admin }, clients, memberCount) {
  const ends = new Map();

  for (const { name } of clients) {
    const { partitions } = await eventually(async () => {
      const topic = await admin.describeTopic(name);

      return (
        topic.partitions.every(({ leader, endOffset }) => leader !== null && endOffset !== null) && topic
      );
    });

    ends.set(
      name,
      partitions.map(({ endOffset }) => endOffset),
    );
  }

  const hasMoved = ({ topic, partition, committedOffset }) => committedOffset > ends.get(topic)[partition];

  for (const { name, topics } of clients) {
    await whenGroup(
      admin,
      name,
      ({ state, members, partitions }) =>
        state === 'Stable' &&
        members.length === memberCount &&
        partitions.filter(hasMoved).length === topics.length * PARTITIONS,
    );
  }
}

async function whenCaughtUp({ admin }, clients) {
  for (const { name } of clients) {
    await whenGroup(admin, name, ({ partitions }) => partitions.every(({ lag }) => lag === 0));
  }
}

function writeToEachPartition(sdk, clients) {
  const producer = sdk.producer();
  const write = (topic, partition) => producer.send(topic, { key: 'last', value: 'last' }, { partition });

  return Promise.all(
    clients.flatMap(({ name }) =>
      Array.from({ length: PARTITIONS }, (_, partition) => write(name, partition)),
    ),
  );
}

/** Asks in Kafka's protocol, on new connections, so that no answer is from a cache. */
async function askKafka({ servers, username, password }, ask) {
  const sasl = { mechanism: 'PLAIN', username, password };
  const admin = new Admin({ clientId: 'test', bootstrapBrokers: servers, tls: { ca: AUTHORITY.cert }, sasl });

  try {
    return await ask(admin);
  } finally {
    await admin.close();
  }
}

/** The node that coordinates the client's group, and those that lead the partitions which it writes. */
function placesOf(client) {
  const { name } = client;

  return eventually(() =>
    askKafka(client, async (admin) => {
      const [{ nodeId }] = await admin.findCoordinator({ keyType: 0, keys: [name] });
      const { topics } = await admin.metadata({ topics: [name] });

      return { name, coordinator: nodeId, leaders: topics.get(name).partitions.map(({ leader }) => leader) };
    }),
  );
}

/**
 * The other nodes are frozen for a moment first. The victim then dies with writes that it has passed on and not
 * acknowledged, so their producers must send again what the next leader already has.
 */
async function killAmidWrites(cluster, victim, load) {
  const others = cluster.ids.filter((id) => id !== victim);
  const enough = load.count + 2 * KEYS.length;

  others.forEach((id) => cluster.signal(id, 'SIGSTOP'));
  await eventually(() => load.count >= enough);
  await cluster.stop(victim, 'SIGKILL');
  others.forEach((id) => cluster.signal(id, 'SIGCONT'));
}

/** Resolves with the clients whose member failed. One that any move of a leader ends may do so at any time. */
async function leave(clients, members) {
  const exitCodes = await Promise.all(members.map((member) => member.finish()));

  return clients
    .filter(({ restartsMembers }, place) => exitCodes[place] !== 0 && !restartsMembers)
    .map(({ name }) => name);
}

async function readLog(sdk, topic) {
  const records = [];

  for await (const { partition, offset, key, value } of sdk.read(topic, { stopAtEnd: true })) {
    records.push({
      key: String(key),
      number: parseInt(value),
      line: `${topic} ${partition} ${offset} ${String(value)}`,
    });
  }

  return records;
}

function lacking(wanted, found) {
  const all = new Set(found);

  return wanted.filter((each) => !all.has(each)).slice(0, 5);
}

test(
  'stock clients lose nothing and write nothing twice, through rebalances and kills',
  PROGRAMS,
  async (t) => {
    const { folder, ...options } = guarded(t);
    const cluster = await ProcessCluster.start(t, options);
    const sdk = await cluster.connect();
    const clients = await enrol(sdk, {
      servers: cluster.ids.map((id) => cluster.address(id)),
      ca: join(folder, 'ca'),
    });
    const startMembers = () => clients.map((client) => startProgram(t, 'consume', client));
    const load = startLoad(t, clients);
    const firsts = startMembers();

    await whenFlowing(sdk, clients, 1);

    const seconds = startMembers();

    await whenFlowing(sdk, clients, 2);
    await eventually(() => seconds.every(({ lines }) => lines.length > 0));

    for (const client of clients) {
      const groups = await askKafka(client, (admin) => admin.describeGroups({ groups: [client.name] }));

      t.equal(
        groups.get(client.name).protocol,
        client.assignor,
        `${client.name} shares its partitions by ${client.assignor}`,
      );
    }

    for (let spared = clients; spared.length > 0;) {
      const { victim, hit } = await eventually(async () => {
        const places = await Promise.all(spared.map(placesOf));
        const both = places.filter(({ coordinator, leaders }) => leaders.includes(coordinator));
        const id = both[0]?.coordinator;

        return (
          id && {
            victim: id,
            hit: both.filter(({ coordinator }) => coordinator === id).map(({ name }) => name),
          }
        );
      });

      await killAmidWrites(cluster, victim, load);
      await whenFlowing(sdk, clients, 2);
      t.notOk(
        cluster.isRunning(victim),
        `all goes on without node ${victim}, a leader and the coordinator of ${hit.join(', ')}`,
      );
      spared = spared.filter(({ name }) => !hit.includes(name));

      if (spared.length > 0) {
        cluster.spawn(victim);
        await cluster.whenHealthy();
      }
    }

    t.strictSame(await load.finish(), [0, 0, 0, 0], 'every write was acknowledged');

    // Members leave only when nothing is on its way, since an interrupted kcat commits a record that it has not printed.
    await whenCaughtUp(sdk, clients);
    t.strictSame(await leave(clients, firsts), [], 'the first members leave');
    await writeToEachPartition(sdk, clients);
    await whenCaughtUp(sdk, clients);
    t.strictSame(await leave(clients, seconds), [], 'the second members leave');

    const numbers = Array.from({ length: load.count }, (_, number) => number);
    const sent = KEYS.map((_, place) => numbers.filter((number) => number % KEYS.length === place).join());
    const logs = new Map();

    for (const { name } of clients) {
      const log = await readLog(sdk, name);
      const stored = KEYS.map((key) =>
        log
          .filter((record) => record.key === key)
          .map(({ number }) => number)
          .join(),
      );

      t.strictSame(
        stored,
        sent,
        `the log has each of ${name}'s ${load.count} records once, in its key's order`,
      );
      logs.set(
        name,
        log.map(({ line }) => line),
      );
    }

    // A group may get a record again that it had not committed, as it may from Kafka.
    for (const [place, { name, topics }] of clients.entries()) {
      const stored = topics.flatMap((topic) => logs.get(topic));
      const got = [...firsts[place].lines, ...seconds[place].lines];

      t.strictSame(
        { missed: lacking(stored, got), invented: lacking(got, stored) },
        { missed: [], invented: [] },
        `${name}'s group got the ${stored.length} records of its topics, in ${got.length} deliveries`,
      );
    }
  },
);
