// Finds the logs in a data directory, or the data directory around one log, and what it knows of each.
// It never looks into the lock's folder: a process that so much as closes LevelDB's LOCK file gives up its lock.

import { realpath } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { messageOf, TowpathError } from '../base/error.js';
import { type GroupId, groupIdOf, METADATA_GROUP, partitionOf, topicIdOf } from '../base/ids.js';
import { folderOf, REPLICAS_FOLDER } from '../broker/replicas/replica-folders.js';
import type { Disk } from '../env/disk.js';
import { readBootId } from '../host/boot-id.js';
import { MetadataState } from '../metadata/state.js';
import { groupStateOf } from '../replication/stored-forms.js';
import { listAttachments } from '../storage/attachment.js';
import { TEMPORARY_SUFFIX } from '../storage/files.js';
import { readFlushMarks } from '../storage/flush-marks.js';
import { readIdentity } from '../storage/identity.js';
import { hasRebooted, readVoteTable } from '../storage/vote-store.js';
import { readOnlyDisk } from './read-only-disk.js';
import { replayedDisk } from './replayed-disk.js';
import { type Finding, findingOf } from './finding.js';
import { type LogPlace, walkLog } from './log-walk.js';

const METADATA = 'metadata';
const IDENTITY = 'identity';
const VOTE_COPIES = ['votes.a', 'votes.b'];

type VoteTable = NonNullable<Awaited<ReturnType<typeof readVoteTable>>>;

export interface StoredLog extends LogPlace {
  /** Null for the metadata, and where that cannot tell. */
  readonly topic: string | null;
  readonly partition: number | null;
}

export interface LogDirectory {
  /** What all paths start from. */
  readonly root: string;
  readonly disk: Disk;
  readonly logs: readonly StoredLog[];

  /** About the identity, the votes and the journal. None if only one log was asked for. */
  readonly findings: readonly Finding[];
}

function groupAt(path: string): GroupId | undefined {
  const match = /(?:^|\/)(\d+)-(\d+)$/.exec(path);

  return path === METADATA
    ? METADATA_GROUP
    : match
      ? groupIdOf(Number(match[1]), Number(match[2]))
      : undefined;
}

function pathOf(group: GroupId): string {
  return group === METADATA_GROUP ? METADATA : folderOf(group);
}

/** `only` is set if the directory is one log's folder. */
async function locate(given: string): Promise<{ root: string; only?: string }> {
  const path = await realpath(given).catch((error: unknown) => {
    throw new TowpathError('INVALID_ARGUMENT', `Cannot read ${given} (${messageOf(error)}). Check the path.`);
  });
  const names = await readOnlyDisk(path).list('');
  const parent = dirname(path);

  if (names.some((name) => [IDENTITY, METADATA, REPLICAS_FOLDER, ...VOTE_COPIES].includes(name))) {
    return { root: path };
  }

  if ((await listAttachments(readOnlyDisk(parent), '').catch((): string[] => [])).includes(basename(path))) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `${given} is a part of a log. Give that log's folder, ${parent}.`,
    );
  }

  if (!names.some((name) => /^\d{16}\./.test(name))) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `${given} holds no Towpath data. Give a node's --data-dir, or one log's folder in it.`,
    );
  }

  return basename(parent) === REPLICAS_FOLDER
    ? { root: dirname(parent), only: `${REPLICAS_FOLDER}/${basename(path)}` }
    : { root: parent, only: basename(path) };
}

/** Returns the newer of the sound copies of the vote table. */
async function checkNodeFiles(disk: Disk): Promise<{ table: VoteTable | undefined; findings: Finding[] }> {
  const names = await disk.list('');
  const findings: Finding[] = [];
  const tables: VoteTable[] = [];

  for (const file of [IDENTITY, ...VOTE_COPIES]) {
    try {
      if (!names.includes(file)) {
        findings.push({ kind: 'damage', file, byte: null, message: 'it is missing' });
      } else if (file === IDENTITY) {
        await readIdentity(disk);
      } else {
        const table = await readVoteTable(disk, file);

        if (table === undefined) {
          findings.push({
            kind: 'damage',
            file,
            byte: 0,
            message: 'this copy of the votes fails its checksum',
          });
        } else {
          tables.push(table);
        }
      }
    } catch (error) {
      findings.push(findingOf(file, error));
    }
  }

  return { table: tables.sort((left, right) => right.generation - left.generation)[0], findings };
}

/** As much as can be read. The state is only used for names, so what damage has made senseless is passed over. */
async function replayMetadata(disk: Disk): Promise<MetadataState> {
  const state = new MetadataState();

  for await (const item of walkLog(disk, { path: METADATA, flushedIndex: 0, mayBeTorn: true })) {
    try {
      if (item.type === 'checkpoint') {
        state.restore(groupStateOf(item.checkpoint).machine);
      } else if (item.type === 'entry' && item.entry.kind === 'command') {
        state.apply(item.entry);
      }
    } catch {
      continue;
    }
  }

  return state;
}

export async function openLogDirectory(given: string): Promise<LogDirectory> {
  const { root, only } = await locate(given);
  const { disk, findings: ofJournal } = await replayedDisk(readOnlyDisk(root));
  const { table, findings } = await checkNodeFiles(disk);
  const state = await replayMetadata(disk);
  const marks = await readFlushMarks(disk);
  const mayHaveLostPower = table !== undefined && hasRebooted(table, await readBootId());

  function describe(path: string): StoredLog {
    const group = groupAt(path);

    // A copy of a folder that lies elsewhere may be of any age, so the votes say nothing of it.
    const isInPlace = group !== undefined && path === pathOf(group);
    const vote = isInPlace ? table?.votes.get(group) : undefined;
    const mark = isInPlace ? marks.get(group) : undefined;

    return {
      path,
      topic: group ? (state.topicsById.get(topicIdOf(group))?.name ?? null) : null,
      partition: group ? partitionOf(group) : null,
      flushedIndex: Math.max(vote?.commitHint.lastIndex ?? 0, mark?.end.lastIndex ?? 0),
      mayBeTorn: vote !== undefined && (vote.mayBeTorn || mayHaveLostPower),
    };
  }

  if (only !== undefined) {
    return { root, disk, logs: [describe(only)], findings: [] };
  }

  // The votes also know of folders that have gone missing.
  const voted = [...(table?.votes ?? [])]
    .filter(([group, { commitHint }]) => commitHint.lastIndex > 0 && !state.isDeleted(topicIdOf(group)))
    .map(([group]) => pathOf(group));
  const listed = (await disk.list(REPLICAS_FOLDER))
    .filter((name) => !name.endsWith(TEMPORARY_SUFFIX))
    .map((name) => `${REPLICAS_FOLDER}/${name}`);
  const paths = [...new Set([METADATA, ...listed, ...voted])];

  paths.sort(new Intl.Collator('en', { numeric: true }).compare);

  return { root, disk, logs: paths.map(describe), findings: [...findings, ...ofJournal] };
}
