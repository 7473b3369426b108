// What can be told of the Helm chart without a Kubernetes cluster. kubernetes.long.test.ts installs it.

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { parse, parseAllDocuments } from 'yaml';
import { loadConfig } from '../../src/server/config/config.js';
import { SETTING_NAMES, variableOf } from '../../src/server/config/settings.js';
import { needs, outputOf, ROOT, run } from '../e2e/outside-programs.js';
import { folderWith, holdPort } from '../cli/cli-process.js';
import { writeKubeconfig } from './control-plane.js';

const HELM = needs('helm and Prometheus', 'command -v helm && command -v promtool');
const ALERTS = join(ROOT, 'deploy/prometheus/alerts.yaml');

/** Helm is to call no server. If it did, it would reach a port of the test's own, and no developer's cluster. */
async function template(t, ...args: string[]) {
  const kubeconfig = join(folderWith(t, {}), 'kubeconfig');
  const offline = ['--kubeconfig', kubeconfig, '--kube-version', '1.35.0'];

  writeKubeconfig(kubeconfig, { server: `https://${(await holdPort(t)).address}` });

  return run('helm', [
    'template',
    'towpath',
    'deploy/helm/towpath',
    ...offline,
    '--namespace=streams',
    '--set=image.repository=towpath',
    ...args,
  ]);
}

/** The objects, by kind. */
async function render(t, ...args: string[]) {
  const { code, stdout, stderr } = await template(t, ...args);

  if (code !== 0) {
    throw new Error(stderr);
  }

  return (kind: string) =>
    parseAllDocuments(stdout)
      .map((document) => document.toJS())
      .filter((object) => object?.kind === kind);
}

test('values that could not work are refused, with the fix', HELM, async (t) => {
  const refusals = {
    '--set=image.repository=': /Set image.repository/,
    '--set=replica=5': /'replica' not allowed/,
    '--set=monitoring.enabled=true': /--set-file monitoring.alerts=/,
    '--set=replicas=2': /Two nodes survive the loss of neither/,
    '--set=replicas=4 --kube-version=1.34.0': /not told its zone/,
    '--set=settings.node-id=1': /gives each node its node-id/,
    '--set=external.address=example.com:7400': /with \{id\} in it/,
    '--set-literal=external.address=kube:7000{id}': /node 3 a port above 65535/,
    '--set-literal=external.address=n{id}.example.com:7400': /passwords in the clear/,
  };

  for (const [args, message] of Object.entries(refusals)) {
    t.match(await template(t, ...args.split(' ')), { code: 1, stderr: message });
  }
});

test('"kubectl scale" may add pods only where they need nothing else', HELM, async (t) => {
  const isRefused = async (...args: string[]) =>
    (await render(t, ...args))('ValidatingAdmissionPolicy')[0].spec.validations.some(({ message }) =>
      message.includes('Raise replicas'),
    );

  t.notOk(await isRefused());
  t.ok(await isRefused('--set=replicas=1'));
  t.ok(await isRefused('--kube-version=1.34.0'));
});

test("the pods are the same at any size, and a node knows all of the chart's variables", HELM, async (t) => {
  const podOf = async (replicas: number) =>
    (await render(t, `--set=replicas=${replicas}`))('StatefulSet')[0].spec.template;
  const pod = await podOf(3);
  const known = ['TOWPATH_CONFIG', ...SETTING_NAMES.map(variableOf)];

  t.strictSame(await podOf(7), pod);
  t.strictSame(
    pod.spec.containers[0].env.filter(({ name }) => !known.includes(name)),
    [],
  );
});

test("settings reach a node as they were written, and replace or unset the chart's own", HELM, async (t) => {
  const folder = folderWith(t, {
    'values.yaml': JSON.stringify({
      replicas: 1,
      settings: {
        'push-allow': ['10.0.0.0/8', '192.0.2.0/24'],
        'min-free-bytes': '2GiB',
        'default-partitions': 12,
        'distrust-unclean-stop': false,
        'admin-password-file': '',
        'cluster-secret-file': '',
        'metrics-token-file': '',
      },
    }),
  });
  const [{ spec }] = (await render(t, '--values', join(folder, 'values.yaml')))('StatefulSet');
  const file = join(folder, 'towpath.yaml');

  writeFileSync(file, spec.template.metadata.annotations['towpath/settings']);

  const config = await loadConfig({ flags: { peerListen: '127.0.0.1:7402' }, variables: {}, file });

  t.match(config, {
    pushAllow: ['10.0.0.0/8', '192.0.2.0/24'],
    minFreeBytes: 2 ** 31,
    defaultPartitions: 12,
    distrustUncleanStop: false,
    joinFounders: false,
  });
  t.strictSame([config.cluster.size, config.adminPasswordFile], [1, undefined]);
});

test('each node has a load balancer of its own, at the port that it advertises', HELM, async (t) => {
  const external = { address: 'n{id}.example.com:9092', annotations: { name: 'n{id}.example.com' } };
  const objects = await render(
    t,
    '--set=tls.secret=certificate',
    `--set-json=external=${JSON.stringify(external)}`,
  );

  t.strictSame(
    objects('Service')
      .filter(({ spec }) => spec.type === 'LoadBalancer')
      .map(({ metadata, spec }) => [
        metadata.annotations.name,
        spec.selector['apps.kubernetes.io/pod-index'],
        spec.ports[0].port,
      ]),
    ['1', '2', '3'].map((id) => [`n${id}.example.com`, id, 9092]),
  );
});

test("the alerts are the project's, and look at this release's nodes alone", HELM, async (t) => {
  const objects = await render(t, '--set=monitoring.enabled=true', `--set-file=monitoring.alerts=${ALERTS}`);
  const [{ spec: rules }] = objects('PrometheusRule');
  const { replacement: job } = objects('PodMonitor')[0].spec.podMetricsEndpoints[0].relabelings[0];
  const namesIn = ({ groups }) => groups.flatMap((group) => group.rules.map(({ alert }) => alert));
  const story = (seriesJob: string, count: number) => ({
    input_series: [
      { series: `up{job="${seriesJob}"}`, values: '0x5' },
      { series: `towpath_leaderless_partitions{job="${seriesJob}"}`, values: '1x5' },
    ],
    promql_expr_test: [
      {
        expr: `count(ALERTS{alertstate="firing", job="${job}"}) or vector(0)`,
        eval_time: '5m',
        exp_samples: [{ value: count }],
      },
    ],
  });
  const folder = folderWith(t, {
    'rules.yaml': JSON.stringify(rules),
    'test.yaml': JSON.stringify({
      rule_files: ['rules.yaml'],
      tests: [story(job, 2), story('towpath.other', 0)],
    }),
  });

  t.strictSame(namesIn(rules), namesIn(parse(readFileSync(ALERTS, 'utf8'))));
  t.match(await outputOf('promtool', ['test', 'rules', join(folder, 'test.yaml')]), 'SUCCESS');
});
