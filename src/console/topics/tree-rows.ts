// Loads one page of the topic tree as rows. Only the open branches are asked for, so its size does not matter.

import type { Branch, ListBranchesResponse } from '../../gen/towpath/v1/admin_pb.js';
import { api } from '../data/api.js';

const PAGE_SIZE = 50;

/** A page with no more topics than this begins with every branch open. */
const SMALL_TREE = 40;

export interface TreeRow {
  readonly branch: Branch;
  readonly depth: number;
  readonly isOpen: boolean;

  /** If set, the row is a link to the branch's own pages, and this is how many names are just below it. */
  readonly overflow?: number;
}

export interface TreeQuery {
  readonly prefix: string;
  readonly pageToken: string;

  /** The branches that the user has opened, and has shut. */
  readonly open: readonly string[];
  readonly shut: readonly string[];
}

export async function loadTree(
  { prefix, pageToken, open, shut }: TreeQuery,
  signal: AbortSignal,
): Promise<{ top: ListBranchesResponse; rows: TreeRow[] }> {
  const top = await api.admin.listBranches({ prefix, pageToken, pageSize: PAGE_SIZE }, { signal });
  const isSmall =
    top.branches.reduce((sum, { descendantCount }) => sum + 1 + descendantCount, 0) <= SMALL_TREE;

  const rowsOf = async (branch: Branch, depth: number): Promise<TreeRow[]> => {
    const { name, descendantCount } = branch;
    const isOpen = descendantCount > 0 && (open.includes(name) || (isSmall && !shut.includes(name)));
    const row = { branch, depth, isOpen };

    if (!isOpen) {
      return [row];
    }

    const level = await api.admin.listBranches({ prefix: `${name}.`, pageSize: PAGE_SIZE }, { signal });
    const below = await Promise.all(level.branches.map((child) => rowsOf(child, depth + 1)));

    return [
      row,
      ...below.flat(),
      ...(level.nextPageToken ? [{ ...row, depth: depth + 1, overflow: level.total }] : []),
    ];
  };

  return { top, rows: (await Promise.all(top.branches.map((branch) => rowsOf(branch, 0)))).flat() };
}
