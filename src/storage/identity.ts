// Whose data directory this is. The body is JSON. The file's version is the cluster's feature level, so a release that
// lacks that level refuses the whole directory by name.

import { FeatureLevel, LATEST_LEVEL } from '../base/feature-level.js';
import type { NodeId } from '../base/ids.js';
import type { Disk } from '../env/disk.js';
import { decodeBlock, encodeBlock, type Format } from './block.js';
import { readFile, replaceFile } from './files.js';

const FORMAT: Format = { name: 'node identity', magic: 'TWID', version: LATEST_LEVEL };
const PATH = 'identity';

export interface Identity {
  readonly nodeId: NodeId;

  /** Random. It tells this directory from another that the same node may have had. */
  readonly directoryId: string;

  /** In order of id. Empty until a node that joins has been let in. */
  readonly founders: readonly NodeId[];

  /** Empty until the node has learnt it from the metadata. */
  readonly clusterId: string;

  /** Absent at level 1. */
  readonly featureLevel?: number;

  /** The members when this node joined. It has no others to call until it has applied some metadata. */
  readonly firstPeers?: Readonly<Record<NodeId, string>>;

  /** Set while the directory is being made the start of a new cluster. No node may run on it then. */
  readonly isRecovering?: true | undefined;
}

/** Nothing for a new directory. */
export async function readIdentity(disk: Disk): Promise<Identity | undefined> {
  if (!(await disk.list('')).includes(PATH)) {
    return undefined;
  }

  return JSON.parse(decodeBlock(FORMAT, await readFile(disk, PATH), PATH).toString()) as Identity;
}

export function writeIdentity(disk: Disk, identity: Identity): Promise<void> {
  const format = { ...FORMAT, version: identity.featureLevel ?? FeatureLevel.one };

  return replaceFile(disk, PATH, encodeBlock(format, Buffer.from(JSON.stringify(identity))));
}
