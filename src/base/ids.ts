// The names that Towpath gives to things.

import type { Random } from '../env/random.js';
import { parseMessageId } from './message-id.js';

/** From 1. */
export type NodeId = number;

/** Names one Raft group: the metadata, or one partition of one topic. */
export type GroupId = number;

/** All 64 bits of a client's choice. Only ever compared. */
export type ProducerId = bigint;

/** Topic ids count from 1, so no partition has this id. */
export const METADATA_GROUP: GroupId = 0;

const GROUPS_PER_TOPIC = 65_536;

export function groupIdOf(topicId: number, partition: number): GroupId {
  return topicId * GROUPS_PER_TOPIC + partition;
}

export function topicIdOf(group: GroupId): number {
  return Math.floor(group / GROUPS_PER_TOPIC);
}

export function partitionOf(group: GroupId): number {
  return group % GROUPS_PER_TOPIC;
}

/** A message id is this, followed by the record's offset. */
export function messageIdPrefix(group: GroupId, nonce: string): string {
  return `${nonce && `${nonce}_`}${topicIdOf(group)}-${partitionOf(group)}-`;
}

export function parseIdPrefix(prefix: string): { group: GroupId; nonce: string } {
  const { topicId = 0, partition = 0, nonce = '' } = parseMessageId(`${prefix}0`) ?? {};

  return { group: groupIdOf(topicId, partition), nonce };
}

export function randomNonce(random: Random): string {
  return random.bytes(6).toString('hex');
}

export function randomId(random: Random): string {
  return random.bytes(12).toString('hex');
}

export function randomProducerId(random: Random): ProducerId {
  return random.bytes(8).readBigUInt64LE() || 1n;
}
