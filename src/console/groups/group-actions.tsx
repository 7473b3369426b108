// What can be done to a consumer group that has no members: setting its offsets, and deleting it.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { TowpathError } from '../../base/error.js';
import type { Group, GroupPartition } from '../../gen/towpath/v1/group_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { plural } from '../data/format.js';
import { navigate } from '../shell/router.js';
import { initialPosition, positionOf } from '../subscriptions/position-fields.js';
import { SEEK_BLAME, seekChecksOf, SeekFields } from '../subscriptions/seek-fields.js';
import { Button } from '../ui/button.js';
import { confirm, FormDialog } from '../ui/dialog.js';
import { useForm } from '../ui/form.js';
import { toast } from '../ui/toast.js';
import { GroupName } from './labels.js';

function confirmDelete(name: string): void {
  confirm({
    title: 'Delete this group?',
    action: 'Delete',
    danger: true,
    body: (
      <p>
        The committed offsets of{' '}
        <strong>
          <GroupName name={name} />
        </strong>{' '}
        are lost, and this cannot be undone. The topics keep their messages.
      </p>
    ),

    async run({ isRepeat }) {
      await api.admin.deleteGroup({ name }).catch((error: unknown) => {
        // The call takes no request id, so an attempt whose answer was lost may have deleted it.
        if (!isRepeat || TowpathError.from(error).reason !== 'GROUP_NOT_FOUND') {
          throw error;
        }
      });
      toast('Deleted the group.');
      navigate('/groups');
    },
  });
}

interface SeekDialogProps {
  readonly name: string;
  readonly movable: readonly GroupPartition[];
  readonly onClose: () => void;
  readonly onChanged: () => Promise<void>;
}

function SeekDialog({ name, movable, onClose, onChanged }: SeekDialogProps): VNode {
  const form = useForm(
    { ...initialPosition('start'), sourceTopic: '', partition: '' },
    {
      check: seekChecksOf(movable),
      blame: SEEK_BLAME,

      async submit(values) {
        const topics = [...new Set(movable.map(({ topic }) => topic))];
        const { group } = await api.admin.seekGroup({
          name,
          to: positionOf(values),

          // The group may also read topics that the caller cannot see, and so did not choose.
          topic: topics.length === 1 ? topics[0] : values.sourceTopic,
          partition: values.partition === '' ? undefined : Number(values.partition),
        });

        await onChanged();
        toast(`Moved the group. Its lag is now ${plural(Number(group?.lag ?? 0), 'message')}.`);
        onClose();
      },
    },
  );

  return (
    <FormDialog wide title="Seek this group" form={form} action="Seek" onClose={onClose}>
      <p>
        This replaces the committed offsets of{' '}
        <strong>
          <GroupName name={name} />
        </strong>{' '}
        at once, with no preview. The next members to join go on from there.
      </p>
      <SeekFields form={form} movable={movable} />
    </FormDialog>
  );
}

export function GroupActions({ group, onChanged }: { group: Group; onChanged: () => Promise<void> }): VNode {
  const caller = useCaller();
  const [isSeeking, setSeeking] = useState(false);
  const { name, members, partitions } = group;
  const movable = partitions.filter(({ topic }) => caller.rightsOn(topic).subscribe);
  const inUse = members.length > 0 && `It has ${plural(members.length, 'member')}. Stop its consumers first.`;
  const immovable = movable.length === 0 && 'It has no offsets in a topic that you may read.';

  return (
    <>
      <Button disabled={inUse || immovable} onClick={() => setSeeking(true)}>
        Seek
      </Button>
      <Button kind="danger" disabled={inUse} onClick={() => confirmDelete(name)}>
        Delete
      </Button>
      {isSeeking && <SeekDialog {...{ name, movable, onChanged }} onClose={() => setSeeking(false)} />}
    </>
  );
}
