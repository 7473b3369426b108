// Installs the Helm chart on a real control plane, and runs its pods in namespaces, with no container engine.
// The steps share one release, and each begins where the last ended.

import { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';
import { KUBERNETES, NAMESPACE } from './control-plane.js';
import { DOMAIN, setUpRelease } from './release.js';
import { NAMESPACES, succeeded } from './sandbox.js';

const STATEFUL_SET = `/apis/apps/v1/namespaces/${NAMESPACE}/statefulsets/towpath`;
const BUDGET = `/apis/policy/v1/namespaces/${NAMESPACE}/poddisruptionbudgets/towpath`;

/** Writes until SIGTERM, and fails if any write does. It prints each number that was acknowledged. */
const WRITER = `
  import { connect } from 'towpath';

  const { TOWPATH_SERVER: server, TOWPATH_TOKEN: token, TOWPATH_TLS_CA: ca } = process.env;
  const client = await connect({ servers: [server], token, tls: { ca: fs.readFileSync(ca) } });
  const producer = client.producer();
  let isStopped = false;

  process.on('SIGTERM', () => (isStopped = true));

  for (let number = 0; number < 5000 && !isStopped; number += 1) {
    await producer.send('orders', { key: String(number), value: String(number) });
    console.log(number);
    await timers.promises.setTimeout(50);
  }

  await client.close();
`;

const KCAT =
  'timeout 60 kcat -b $TOWPATH_SERVER -X security.protocol=SASL_SSL -X ssl.ca.location=$TOWPATH_TLS_CA ' +
  '-X sasl.mechanism=PLAIN -X sasl.username=admin -X sasl.password=${TOWPATH_TOKEN#admin:}';

function linesOf(text: string): string[] {
  return text.trim().split('\n').toSorted();
}

test('the Helm chart', { skip: NAMESPACES.skip || KUBERNETES.skip }, async (t) => {
  process.umask(0o022);

  const { plane, kubelet, secret, upgrade, inside, outside } = await setUpRelease(t);
  const sh = async (line: string, user = inside) => succeeded(await user('sh', '-c', line));
  const nodes = async () => JSON.parse(await sh('towpath node list --json'));
  const scale = (replicas: number) => plane.kubectl('scale', 'statefulset/towpath', `--replicas=${replicas}`);
  const rolledOut = (replicas: number) =>
    eventually(async () => {
      const { metadata, status } = await plane.call('GET', STATEFUL_SET);
      const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];

      return status.observedGeneration === metadata.generation && counts.every((count) => count === replicas);
    }, 120_000);
  const upgraded = async (t, replicas: number, ...args: string[]) => {
    const { code, stderr } = await upgrade(`--set=replicas=${replicas}`, ...args);

    t.equal(code, 0, code === 0 ? 'upgraded' : stderr);
    await rolledOut(replicas);
  };
  const logLevel = '--set=settings.log-level=warn';
  let written: string[];
  let firstSecret: object;

  await t.test('three restricted pods found a cluster, each in a zone of its own', async (t) => {
    await upgraded(t, 3);
    firstSecret = await secret();

    const pods = await plane.list('pods');

    t.strictSame(pods.map(({ spec }) => spec.nodeName[0]).toSorted(), ['a', 'b', 'c']);
    t.match(
      await nodes(),
      pods.map(({ spec }, index) => ({
        id: index + 1,
        address: `towpath-${index + 1}.${DOMAIN}:7400`,
        machine: spec.nodeName,
        zone: spec.nodeName[0],
      })),
    );
  });

  await t.test('kcat writes and reads from inside and from outside, each at its own addresses', async (t) => {
    const sides = [
      { user: inside, addressOf: (id: number) => `towpath-${id}.${DOMAIN}:7400` },
      { user: outside, addressOf: (id: number) => `127.0.0.1:3040${id}` },
    ];

    await sh('towpath topic create orders --partitions 3 && towpath topic create events --partitions 3');

    for (const [index, { user, addressOf }] of sides.entries()) {
      const { brokers } = JSON.parse(await sh(`${KCAT} -L -J`, user));

      t.strictSame(brokers.map(({ name }) => name).toSorted(), [1, 2, 3].map(addressOf));
      await sh(`for p in 0 1 2; do echo ${index}$p | ${KCAT} -P -t events -p $p || exit; done`, user);
    }

    t.equal(linesOf(await sh(`${KCAT} -C -t events -e -q`, outside)).join(), '00,01,02,10,11,12');
  });

  await t.test(
    'an upgrade restarts every pod and keeps the secrets, while the SDK writes from outside',
    async (t) => {
      const writer = await outside('node', '--input-type=module', '--eval', WRITER);

      await eventually(() => writer.stdout);
      await upgraded(t, 3, logLevel);
      writer.process.kill('SIGTERM');
      written = linesOf(await succeeded(writer));

      t.strictSame(
        [...kubelet.exits].map(([name, { code }]) => [name, code]),
        [3, 2, 1].map((id) => [`towpath-${id}`, 0]),
      );
      t.strictSame(linesOf(await sh('towpath consume orders --exit', outside)), written);
      t.strictSame(await secret(), firstSecret);
    },
  );

  await t.test('while one pod is not ready, no other may be evicted or upgraded', async (t) => {
    const { status } = await plane.call('GET', 'pods/towpath-1');
    const evict = () =>
      plane.create('pods/towpath-2/eviction?dryRun=All', {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name: 'towpath-2' },
      });

    await eventually(evict);
    await plane.call('PATCH', 'pods/towpath-1/status', { status: { conditions: [] } });
    await eventually(async () => (await plane.call('GET', BUDGET)).status.disruptionsAllowed === 0);

    await t.rejects(evict(), /disruption budget/);
    t.match(await upgrade(), { code: 1, stderr: 'towpath-1 is not ready' });

    await plane.call('PATCH', 'pods/towpath-1/status', { status });
  });

  await t.test('scaling up joins, and restarts no pod', async (t) => {
    kubelet.exits.clear();
    t.match(
      await scale(4),
      { code: 1, stderr: 'Raise replicas with "helm upgrade"' },
      'it would have no Service',
    );
    await upgraded(t, 4, logLevel);
    await sh('towpath cluster rebalance --no-wait');

    t.ok(await eventually(async () => (await nodes())[3].replicaCount > 0));
    t.equal(kubelet.exits.size, 0);
  });

  await t.test('while the node is a member, every way to scale down is refused', async (t) => {
    const patch = ['patch', 'statefulset/towpath', '--patch={"spec":{"replicas":3}}'];

    for (const refusal of [await scale(3), await scale(0), await plane.kubectl(...patch)]) {
      t.match(refusal, { code: 1, stderr: 'Run "towpath node remove"' });
    }

    t.match(await upgrade('--set=replicas=3', logLevel), { code: 1, stderr: 'remove-nodes-first' });
    t.match(kubelet.exits.get('towpath-remove-nodes-first').output, 'Run "towpath node remove 4"');

    const refused = JSON.parse((await plane.helm('history', 'towpath', '--output=json')).stdout).at(-1);

    t.match(await plane.helm('rollback', 'towpath', String(refused.revision)), {
      code: 1,
      stderr: 'remove-nodes-first',
    });
    t.match(await plane.helm('rollback', 'towpath', String(refused.revision - 1)), { code: 0 });
    t.match(await upgrade('--set=replicas=1', logLevel), { code: 1, stderr: 'keeps the founders' });
    t.match(await plane.helm('rollback', 'towpath', '2'), { code: 1, stderr: 'Run "towpath node remove"' });
    t.equal((await plane.call('GET', STATEFUL_SET)).spec.replicas, 4);
  });

  await t.test('once the node is removed it scales down, and not up again over its volume', async (t) => {
    await sh('towpath node remove 4 --yes');
    await upgraded(t, 3, logLevel);

    t.match(await upgrade('--set=replicas=4', logLevel), {
      code: 1,
      stderr: `kubectl delete pvc --namespace ${NAMESPACE} data-towpath-4`,
    });
  });

  await t.test('uninstalled and installed again, it has its secrets and every message', async (t) => {
    t.match(await plane.helm('uninstall', 'towpath'), { code: 0 });
    await eventually(async () => (await plane.list('pods')).length === 0);
    t.match(await upgrade(), { code: 1, stderr: 'data-towpath-4 is left from a release that had more' });

    await plane.call('DELETE', 'persistentvolumeclaims/data-towpath-4');
    await eventually(async () => (await plane.list('persistentvolumeclaims')).length === 3);
    await upgraded(t, 3);
    await sh('towpath cluster health --wait 1m');

    t.strictSame(await secret(), firstSecret);
    t.strictSame(linesOf(await sh('towpath consume orders --exit')), written);
  });
});
