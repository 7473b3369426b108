// Moves a subscription's cursors, after showing where each would go.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type {
  CursorMove,
  Subscription,
  SubscriptionPartition,
} from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';
import { formatCount, plural } from '../data/format.js';
import { FormDialog } from '../ui/dialog.js';
import { useForm } from '../ui/form.js';
import { Empty } from '../ui/loaded.js';
import { None } from '../ui/page.js';
import { type Column, Table } from '../ui/table.js';
import { toast } from '../ui/toast.js';
import { initialPosition, positionOf } from './position-fields.js';
import { SEEK_BLAME, seekChecksOf, SeekFields } from './seek-fields.js';

interface SeekDialogProps {
  readonly subscription: Subscription;
  readonly partitions: readonly SubscriptionPartition[];
  readonly onClose: () => void;
  readonly onChanged: () => Promise<void>;
}

function effectOf({ fromOffset, toOffset }: CursorMove): VNode {
  if (toOffset === fromOffset) {
    return <None>Stays</None>;
  }

  return toOffset < fromOffset ? (
    <span>Repeats {formatCount(fromOffset - toOffset)}</span>
  ) : (
    <span class="text-warn">Skips {formatCount(toOffset - fromOffset)}</span>
  );
}

/** Messages come and are settled between a preview and the seek, so the two can differ. */
function outcomeOf(moves: readonly CursorMove[], previewed: readonly CursorMove[]): string {
  const sentenceOf = (verb: string, direction: 1 | -1): string => {
    const totalOf = (list: readonly CursorMove[]): number =>
      list.reduce((sum, move) => sum + Math.max(direction * Number(move.toOffset - move.fromOffset), 0), 0);
    const [real, shown] = [totalOf(moves), totalOf(previewed)];
    const difference = real === shown ? '' : `, where the preview showed ${formatCount(shown)}`;

    return real + shown === 0 ? '' : ` It ${verb} ${plural(real, 'message')}${difference}.`;
  };

  return sentenceOf('skips', 1) + sentenceOf('repeats', -1);
}

const COLUMNS: readonly Column<CursorMove>[] = [
  { title: 'Partition', cell: ({ topic, partition }) => `${topic} ${partition}` },
  { title: 'From', kind: 'number', minor: true, cell: ({ fromOffset }) => formatCount(fromOffset) },
  { title: 'To', kind: 'number', cell: ({ toOffset }) => formatCount(toOffset) },
  { title: 'Messages', kind: 'number', cell: effectOf },
];

function Moves({ moves }: { moves: readonly CursorMove[] }): VNode {
  return (
    <div class="card moves" role="status">
      <Table
        label="Moves"
        columns={COLUMNS}
        rows={moves}
        keyOf={(move) => `${move.topic} ${move.partition}`}
        empty={<Empty title="There is nothing to move" />}
      />
    </div>
  );
}

export function SeekDialog({
  subscription: { topic, name },
  partitions,
  onClose,
  onChanged,
}: SeekDialogProps): VNode {
  const [preview, setPreview] = useState<{ values: object; moves: CursorMove[] }>();
  const movable = partitions.filter(({ redrive }) => !redrive);

  const form = useForm(
    { ...initialPosition('start'), sourceTopic: '', partition: '' },
    {
      check: seekChecksOf(movable),
      blame: SEEK_BLAME,

      async submit(values, { requestId, isRepeat }) {
        const dryRun = preview?.values !== values;
        const partition = values.partition === '' ? undefined : Number(values.partition);
        const { moves } = await api.admin.seekSubscription({
          topic,
          name,
          to: positionOf(values),
          sourceTopic: values.sourceTopic,
          partition,
          dryRun,
          requestId,
        });

        if (dryRun) {
          return setPreview({ values, moves });
        }

        // The moves of a repeat are reckoned from where the first attempt left the cursors.
        const outcome = isRepeat ? '' : outcomeOf(moves, preview.moves);

        await onChanged();
        toast(`Moved ${name} in ${plural(moves.length, 'partition')}.${outcome}`);
        onClose();
      },
    },
  );

  // Any edit makes new values, and so takes a new preview.
  const moves = preview?.values === form.values ? preview.moves : undefined;

  return (
    <FormDialog wide title={`Seek ${name}`} form={form} action={moves ? 'Seek' : 'Preview'} onClose={onClose}>
      <p>
        A seek recalls what members hold, and forgets the attempts so far. Nothing moves until you have seen a
        preview.
      </p>
      <SeekFields form={form} movable={movable} />
      {moves && <Moves moves={moves} />}
    </FormDialog>
  );
}
