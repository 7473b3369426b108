// Faults of disks: flipped bits, cut files, and disks that are full, slow, hung or failing.

import type { Random } from '../../src/env/random.js';
import { decodeJournal, JOURNAL_HEADER } from '../../src/storage/journal/format.js';
import type { FakeDisk } from './fake-disk.js';
import type { Operation } from './fake-disk-process.js';
import type { Fault, FaultScene } from './fault.js';
import { attachmentPathsOn, endsInGarbage, isInAttachment } from './stored-log.js';

/** A disk has one such fault at a time. It lasts through restarts. */
async function afflict(scene: FaultScene, apply: () => void, lift: () => void): Promise<void> {
  const { cluster, supervisor, node, durationMs } = scene;

  if (!supervisor.diskFaults.has(node)) {
    supervisor.diskFaults.set(node, apply);
    apply();
    await cluster.sleep(durationMs);
    supervisor.diskFaults.delete(node);
    lift();
  }
}

function failOperations(
  scene: FaultScene,
  code: string,
  filter: (operation: Operation) => boolean,
  freeBytes?: number,
) {
  const { cluster, damage, node } = scene;
  const { disk } = cluster.machine(node);
  const usualFreeBytes = disk.freeBytes;

  function fails(operation: Operation): boolean {
    const isHit = filter(operation);

    if (isHit) {
      scene.struck(`first at ${operation.kind} ${operation.path}`);
      damage.noteDiskError(node);
    }

    return isHit;
  }

  return afflict(
    scene,
    () => {
      disk.freeBytes = freeBytes ?? usualFreeBytes;
      disk.failWhen(fails, code);
    },
    () => {
      disk.freeBytes = usualFreeBytes;
      disk.stopFailing();
    },
  );
}

function delayOperations(scene: FaultScene, extraMs: (operation: Operation) => number) {
  const { disk } = scene.cluster.machine(scene.node);
  const usual = disk.latencyMs;

  function delayed(operation: Operation): number {
    scene.struck();

    return usual(operation) + extraMs(operation);
  }

  return afflict(
    scene,
    () => (disk.latencyMs = delayed),
    () => (disk.latencyMs = usual),
  );
}

/** Flips a bit in one of the node's files. Often the node is restarted around it, and so finds it at once. */
function flipIn(
  pattern: RegExp,
  pathsOn = (disk: FakeDisk) => disk.paths().filter((path) => !isInAttachment(path)),
): Fault {
  return async ({ cluster, random, supervisor, damage, node, durationMs, struck }) => {
    const { disk, process } = cluster.machine(node);
    const isInScope = (path: string): boolean =>
      path.startsWith('partitions/') ||
      (damage.mayForget(node) && (!damage.isAlone || !path.startsWith('metadata/')));
    const paths = pathsOn(disk)
      .filter((path) => !path.includes('.tmp/'))
      .filter((path) => pattern.test(path) && isInScope(path) && disk.bytesOf(path).length > 0);

    if (paths.length === 0) {
      return;
    }

    const path = random.pick(paths);
    const isStopped = process === undefined || random.oneIn(2);
    const isVotes = path.startsWith('votes');
    const hits = isVotes && random.oneIn(2) ? paths : [path];

    // Without the votes, such a tail counts as damage. For the only copy of the metadata, that takes a recovery.
    if (isVotes && hits.length > 1 && damage.isAlone && endsInGarbage(disk, 'metadata')) {
      return;
    }

    for (const hit of hits) {
      const position = random.below(disk.bytesOf(hit).length);

      struck(`${hit} at ${position}, ${isStopped ? 'stopped' : 'running'}`);
      disk.rot(hit, position, random.below(8));
      damage.noteRot(node, hit);
    }

    if (isStopped) {
      const release = supervisor.holdDown(node);

      cluster.kill(node);
      await cluster.sleep(durationMs / 4);
      release();
    }
  };
}

/** The journal is read only at a start, so the node is killed first. `harm` changes the file from a position on. */
function harmJournal(harm: (disk: FakeDisk, path: string, position: number, random: Random) => void): Fault {
  return async ({ cluster, random, supervisor, damage, node, durationMs, struck }) => {
    const { disk } = cluster.machine(node);
    const paths = disk.paths().filter((path) => /^journal\/\w+$/.test(path) && disk.bytesOf(path).length > 0);

    if (paths.length === 0) {
      return;
    }

    const path = random.pick(paths);
    const extentsIn = () => decodeJournal(disk.bytesOf(path), path).extents;
    const before = extentsIn();
    const usedBytes = before.reduce((total, { bytes }) => total + bytes.length, JOURNAL_HEADER.length);
    const position = random.below(Math.min(usedBytes + 8, disk.bytesOf(path).length));
    const release = supervisor.holdDown(node);

    cluster.kill(node);
    struck(`${path} at ${position}`);
    harm(disk, path, position, random);

    const after = extentsIn();
    const lost = before.filter(({ bytes }) => !after.some((kept) => kept.bytes.equals(bytes)));

    damage.noteJournalHarm(node, lost);
    await cluster.sleep(durationMs / 4);
    release();
  };
}

/** These find nothing to strike in a run without compaction, idempotency keys and scheduled messages. */
export const FEATURE_FAULTS: Record<string, Fault> = {
  'bit flip in an attachment': flipIn(/\.(log|index)$/, attachmentPathsOn),

  async 'failing scratch table'({ cluster, random, node, durationMs, struck }) {
    const scratch = cluster.machine(node).process?.scratch;
    const failures = random.pick([1, 3, 1000]);

    if (scratch?.failures === 0) {
      scratch.failures = failures;
      await cluster.sleep(durationMs);

      if (scratch.failures < failures) {
        struck(`${failures - scratch.failures} times`);
      }

      scratch.failures = 0;
    }
  },
};

export const DISK_FAULTS: Record<string, Fault> = {
  'bit flip in the journal': harmJournal((disk, path, position, random) =>
    disk.rot(path, position, random.below(8)),
  ),
  'cut journal': harmJournal((disk, path, position) =>
    disk.damage(path, (bytes) => bytes.subarray(0, position)),
  ),
  'bit flip in a segment': flipIn(/\.log$/),
  'bit flip in an index': flipIn(/\.index$/),
  'bit flip in a checkpoint': flipIn(/\.checkpoint$/),
  'bit flip in a vote file': flipIn(/^votes\./),

  'disk below the floor'(scene) {
    const { disk } = scene.cluster.machine(scene.node);
    const { freeBytes } = disk;

    function fill(): void {
      scene.struck();
      disk.freeBytes = 1024;
    }

    return afflict(scene, fill, () => (disk.freeBytes = freeBytes));
  },

  // The vote files are overwritten in place, which takes no new space.
  'disk full': (scene) =>
    failOperations(
      scene,
      'ENOSPC',
      ({ kind, path }) => ['write', 'create', 'makeDirectory'].includes(kind) && !path.startsWith('votes'),
      0,
    ),

  'failing disk'(scene) {
    const odds = scene.random.pick([1, 5, 30]);

    return failOperations(scene, 'EIO', () => scene.random.oneIn(odds));
  },

  'failing fsync': (scene) =>
    failOperations(
      scene,
      'EIO',
      ({ kind, path }) => kind.startsWith('sync') && !path.startsWith('votes') && scene.random.oneIn(3),
    ),

  'slow disk'(scene) {
    const worstMs = scene.random.pick([20, 100, 500]);

    return delayOperations(scene, () => scene.random.below(worstMs));
  },

  'hung disk'(scene) {
    const { clock } = scene.cluster;
    const endMs = clock.monotonicMs() + scene.durationMs;
    const hangsAll = scene.random.oneIn(2);

    return delayOperations(scene, ({ kind }) =>
      hangsAll || kind.startsWith('sync') ? endMs - clock.monotonicMs() : 0,
    );
  },
};
