// Looking at the consumer groups of Kafka's clients, and moving or deleting them.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { checkTopicName } from '../../base/topic-name.js';
import * as wire from '../../gen/towpath/v1/group_pb.js';
import { methods } from '../../protocol/methods.js';
import { CALL_RULES, type CallOptions, checkObject, checkOptions, checkValue, RULES } from '../options.js';
import { type Position, POSITION_RULE, positionToWire } from '../position.js';
import { allPages, LIST_RULES, type ListOptions } from './listing.js';
import { SubscriptionAdmin } from './subscription-admin.js';

export interface GroupMember {
  readonly id: string;
  readonly clientId: string;
  readonly host: string;

  /** Null unless it is a static member. */
  readonly instanceId: string | null;
}

export interface Group {
  readonly name: string;
  readonly state: 'Empty' | 'PreparingRebalance' | 'CompletingRebalance' | 'Stable';

  /** The application or the user that it belongs to, or null if any may take it. */
  readonly owner: string | null;
  readonly members: readonly GroupMember[];

  /** The messages that it has yet to commit, in all its partitions that can be asked. */
  readonly lag: number;
}

export interface GroupPartition {
  readonly topic: string;
  readonly partition: number;

  /** The next offset that the group is to read. */
  readonly committedOffset: number;

  /** Both are null if no replica can be asked. */
  readonly endOffset: number | null;
  readonly lag: number | null;
}

export interface GroupDescription extends Group {
  /** Those that it has committed an offset in. */
  readonly partitions: readonly GroupPartition[];
}

export interface SeekGroupOptions extends CallOptions {
  readonly to: Position;

  /** Sets this topic's partitions, and makes the group if there is none. Default: every topic that it has an offset in. */
  readonly topic?: string | undefined;

  /** Sets only the partitions with this number. Default: all. */
  readonly partition?: number | undefined;
}

function groupFromWire({ name, state, owner, members, lag }: wire.Group): Group {
  return {
    name,
    state: state as Group['state'],
    owner: owner || null,
    members: members.map(({ id, clientId, host, instanceId = null }) => ({ id, clientId, host, instanceId })),
    lag: Number(lag),
  };
}

function descriptionFromWire(response: { readonly group?: wire.Group | undefined }): GroupDescription {
  const group = present(response.group, 'an answer has its group');

  return {
    ...groupFromWire(group),
    partitions: group.partitions.map(({ topic, partition, committedOffset, endOffset, lag }) => ({
      topic,
      partition,
      committedOffset: Number(committedOffset),
      endOffset: endOffset === undefined ? null : Number(endOffset),
      lag: lag === undefined ? null : Number(lag),
    })),
  };
}

export class GroupAdmin extends SubscriptionAdmin {
  /** All that the caller may use, in name order. */
  async listGroups(options: ListOptions = {}): Promise<Group[]> {
    checkOptions('listGroups', options, LIST_RULES);

    const pages = await allPages(options, (page) =>
      this.router.call(
        methods.listGroups,
        create(wire.ListGroupsRequestSchema, { ...page, prefix: options.prefix }),
        options,
      ),
    );

    return pages.flatMap(({ groups }) => groups.map(groupFromWire));
  }

  async describeGroup(name: string, options?: CallOptions): Promise<GroupDescription> {
    checkValue('name', name, RULES.text);
    checkOptions('describeGroup', options, CALL_RULES);

    return descriptionFromWire(
      await this.router.call(methods.getGroup, create(wire.GetGroupRequestSchema, { name }), options),
    );
  }

  /** Sets where the group goes on from. It is refused while the group has members. */
  async seekGroup(name: string, options: SeekGroupOptions): Promise<GroupDescription> {
    checkValue('name', name, RULES.text);
    checkObject('seekGroup', options, "{ to: 'start' }");
    checkOptions('seekGroup', options, {
      ...CALL_RULES,
      to: POSITION_RULE,
      topic: RULES.text,
      partition: RULES.partition,
    });
    checkValue('to', options.to, POSITION_RULE);

    const request = create(wire.SeekGroupRequestSchema, {
      name,
      to: positionToWire(options.to),
      topic: options.topic === undefined ? undefined : checkTopicName(options.topic),
      partition: options.partition,
    });

    return descriptionFromWire(await this.router.call(methods.seekGroup, request, options));
  }

  /** Forgets the group and its offsets. It is refused while the group has members. */
  async deleteGroup(name: string, options?: CallOptions): Promise<void> {
    checkValue('name', name, RULES.text);
    checkOptions('deleteGroup', options, CALL_RULES);

    await this.router.call(methods.deleteGroup, create(wire.DeleteGroupRequestSchema, { name }), options);
  }
}
