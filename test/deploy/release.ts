// A Kubernetes cluster of six machines in three zones, with a certificate and values for the chart, and two users.

import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { outputOf, ROOT } from '../e2e/outside-programs.js';
import { ControlPlane, NAMESPACE } from './control-plane.js';
import { unbuiltImage } from './image.js';
import { Kubelet } from './kubelet.js';
import { Network } from './network.js';
import { startIn } from './sandbox.js';

const SERVICE = `towpath.${NAMESPACE}.svc.cluster.local`;
export const DOMAIN = `towpath-nodes.${NAMESPACE}.svc.cluster.local`;

const VALUES = {
  image: { repository: 'towpath' },
  zones: { podsAreLabelled: true },
  tls: { secret: 'certificate' },
  external: { type: 'NodePort', address: '127.0.0.1:3040{id}' },
};

/** With the names that the manual asks for. Returns a folder that has only the certificate. */
async function addCertificate(plane: ControlPlane, folder: string): Promise<string> {
  const [cert, key] = [join(folder, 'trust/ca.pem'), join(folder, 'key.pem')];

  mkdirSync(join(folder, 'trust'));
  await outputOf('openssl', [
    ...'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=towpath'.split(' '),
    ...[
      '-addext',
      `subjectAltName=DNS:${SERVICE},DNS:*.${DOMAIN},IP:127.0.0.1`,
      '-out',
      cert,
      '-keyout',
      key,
    ],
  ]);
  chmodSync(cert, 0o644);

  const [certText, keyText] = [cert, key].map((path) => readFileSync(path, 'utf8'));

  await plane.create('secrets', {
    metadata: { name: VALUES.tls.secret },
    stringData: { 'tls.crt': certText, 'tls.key': keyText, 'ca.crt': certText },
  });

  return join(folder, 'trust');
}

export async function setUpRelease(t) {
  const folder = mkdtempSync(join(tmpdir(), 'towpath-kubernetes-'));
  const plane = new ControlPlane(folder);
  const network = await Network.create(join(folder, 'hosts'));

  t.teardown(async () => {
    await plane.close();
    network.close();
    rmSync(folder, { recursive: true });
  });

  await plane.start();

  for (const machine of ['a1', 'a2', 'b1', 'b2', 'c1', 'c2']) {
    await plane.addMachine(machine, machine[0]);
  }

  const trust = { source: await addCertificate(plane, folder), target: '/trust' };
  const names = { source: network.hostsFile, target: '/etc/hosts' };
  const image = unbuiltImage(ROOT, 'deploy/Dockerfile', join(folder, 'image'));
  const kubelet = new Kubelet(plane, network, { ...image, mounts: [...image.mounts, names] }, folder);

  // Teardowns run in reverse, so this comes before the control plane goes.
  t.teardown(() => kubelet.close());
  t.afterEach((step) => step.passing() || t.comment(kubelet.logs()));
  writeFileSync(join(folder, 'values.json'), JSON.stringify(VALUES));

  const chart = ['towpath', 'deploy/helm/towpath', '--values', join(folder, 'values.json')];
  const secret = async () => (await plane.call('GET', 'secrets/towpath')).data;
  const userAt =
    (networkOf: number, server: string, mounts) =>
    async (...command: string[]) => {
      const password = atob((await secret())['admin-password']);
      const variables = {
        TOWPATH_SERVER: server,
        TOWPATH_TOKEN: `admin:${password}`,
        TOWPATH_TLS_CA: '/trust/ca.pem',
      };

      return startIn({ ...image, networkOf, variables, mounts: [...image.mounts, ...mounts] }, command);
    };

  return {
    plane,
    kubelet,
    secret,
    upgrade: (...args: string[]) => plane.helm('upgrade', '--install', ...chart, ...args),

    /** Has the Services' names, and no node ports. */
    inside: userAt((await network.plug('client', 99)).pid, `${SERVICE}:7400`, [trust, names]),

    /** Has the node ports, and no names. */
    outside: userAt(network.hostPid, '127.0.0.1:30402', [trust]),
  };
}
