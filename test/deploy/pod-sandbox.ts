// Turns a pod, as the API server has it, into a sandbox: its user, variables and volumes.

import { chmodSync, chownSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ControlPlane } from './control-plane.js';
import type { Image } from './image.js';
import type { Mount, Sandbox } from './sandbox.js';

/** As the downward API reads it. A label that is missing is empty. */
function fieldOf(pod, { fieldPath }): string {
  const [, part, field, key] = /^(\w+)\.(\w+)(?:\['(.+)'\])?$/.exec(fieldPath);

  return key === undefined ? pod[part][field] : (pod[part][field][key] ?? '');
}

/** `$(NAME)` stands for a variable that comes earlier in the list. */
function variablesOf(pod): Record<string, string> {
  const variables = {};

  for (const { name, value, valueFrom } of pod.spec.containers[0].env ?? []) {
    variables[name] = valueFrom
      ? fieldOf(pod, valueFrom.fieldRef)
      : value.replaceAll(/\$\((\w+)\)/g, (whole, other) => variables[other] ?? whole);
  }

  return variables;
}

async function filesOf(plane: ControlPlane, pod, { secret, downwardAPI }) {
  if (downwardAPI) {
    return downwardAPI.items.map(({ path, fieldRef }) => [path, fieldOf(pod, fieldRef)]);
  }

  const { data } = await plane.call('GET', `secrets/${secret.secretName}`);

  return Object.entries<string>(data).map(([key, value]) => [key, Buffer.from(value, 'base64')]);
}

/** Root owns a volume, and the pod reaches it through its `fsGroup`. A claim's folder outlasts the pod. */
async function folderOf(plane: ControlPlane, pod, volume, scratch: string): Promise<string> {
  const { claimName } = volume.persistentVolumeClaim ?? {};
  const owner = claimName ? await plane.call('GET', `persistentvolumeclaims/${claimName}`) : pod;
  const folder = join(scratch, owner.metadata.uid, volume.name);
  const { fsGroup } = pod.spec.securityContext;

  mkdirSync(folder, { recursive: true });
  chownSync(folder, 0, fsGroup);
  chmodSync(folder, 0o2775);

  for (const [name, content] of claimName ? [] : await filesOf(plane, pod, volume)) {
    writeFileSync(join(folder, name), content, { mode: (volume.secret ?? volume.downwardAPI).defaultMode });
  }

  return folder;
}

export async function sandboxOf(plane: ControlPlane, pod, image: Image & Sandbox, scratch: string) {
  const { containers, initContainers, enableServiceLinks, securityContext, volumes } = pod.spec;
  const mounts: Mount[] = [...image.mounts];

  if (containers.length > 1 || initContainers || enableServiceLinks) {
    throw new Error(
      `The tests cannot run ${pod.metadata.name}: it has several containers, or service links.`,
    );
  }

  for (const { name, mountPath, readOnly } of containers[0].volumeMounts) {
    const volume = volumes.find((one) => one.name === name);

    mounts.push({
      source: await folderOf(plane, pod, volume, scratch),
      target: mountPath,
      isWritable: !readOnly,
    });
  }

  return {
    ...image,
    mounts,
    user: `${securityContext.runAsUser}:${securityContext.runAsGroup}`,
    variables: { ...image.variables, ...variablesOf(pod) },
  };
}
