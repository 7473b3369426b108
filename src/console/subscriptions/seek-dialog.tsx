// Moves a subscription's cursors, after showing where each would go.

import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type {
  CursorMove,
  SeekEffect,
  Subscription,
  SubscriptionPartition,
} from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';
import { formatCount, plural } from '../data/format.js';
import { Button } from '../ui/button.js';
import { Dialog } from '../ui/dialog.js';
import { Form, SubmitButton, useForm } from '../ui/form.js';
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

type Effect = Pick<SeekEffect, 'repeated' | 'skipped' | 'upperBound'>;

/** A partition that a node of 0.1.0 leads gives only its offsets. */
function effectOf({ effect, fromOffset, toOffset }: CursorMove): Effect {
  const distance = toOffset - fromOffset;

  return (
    effect ?? {
      repeated: distance < 0 ? -distance : 0n,
      skipped: distance > 0 ? distance : 0n,
      upperBound: true,
    }
  );
}

function effectCell(move: CursorMove): VNode {
  const { repeated, skipped, upperBound } = effectOf(move);
  const bound = upperBound ? 'up to ' : '';

  return repeated + skipped === 0n ? (
    <None>None</None>
  ) : (
    <>
      {skipped > 0 && (
        <div class="text-warn">
          Skips {bound}
          {formatCount(skipped)}
        </div>
      )}
      {repeated > 0 && (
        <div>
          Repeats {bound}
          {formatCount(repeated)}
        </div>
      )}
    </>
  );
}

/** Messages come and are settled between a preview and the seek, so the two can differ. */
function outcomeOf(moves: readonly CursorMove[], previewed: readonly CursorMove[]): string {
  const sentenceOf = (verb: string, figure: 'skipped' | 'repeated'): string => {
    const totalOf = (list: readonly CursorMove[]): bigint =>
      list.reduce((sum, move) => sum + effectOf(move)[figure], 0n);
    const [real, shown] = [totalOf(moves), totalOf(previewed)];
    const bound = moves.map(effectOf).some((effect) => effect.upperBound && effect[figure] > 0)
      ? 'up to '
      : '';
    const difference = real === shown ? '' : `, where the preview showed ${formatCount(shown)}`;

    return real + shown === 0n ? '' : ` It ${verb} ${bound}${plural(real, 'message')}${difference}.`;
  };

  return sentenceOf('skips', 'skipped') + sentenceOf('repeats', 'repeated');
}

const COLUMNS: readonly Column<CursorMove>[] = [
  { title: 'Partition', cell: ({ topic, partition }) => `${topic} ${partition}` },
  { title: 'From', kind: 'number', cell: ({ fromOffset }) => formatCount(fromOffset) },
  { title: 'To', kind: 'number', cell: ({ toOffset }) => formatCount(toOffset) },
  { title: 'Messages', kind: 'number', cell: effectCell },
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

  // Enter only ever previews. The seek has a button of its own, so that no second press can make it.
  const isSeeking = useRef(false);
  const form = useForm(
    { ...initialPosition('start'), sourceTopic: '', partition: '' },
    {
      check: seekChecksOf(movable),
      blame: SEEK_BLAME,

      async submit(values, { requestId, isRepeat }) {
        const dryRun = !isSeeking.current || preview?.values !== values;
        const { moves } = await api.admin.seekSubscription({
          topic,
          name,
          to: positionOf(values),
          sourceTopic: values.sourceTopic,
          partition: values.partition === '' ? undefined : Number(values.partition),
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

  const seek = (): Promise<void> => {
    isSeeking.current = true;

    return form.submit().finally(() => (isSeeking.current = false));
  };

  // Any edit makes new values, and so takes a new preview.
  const moves = preview?.values === form.values ? preview.moves : undefined;
  const actions = (
    <>
      <Button onClick={onClose}>Cancel</Button>
      <SubmitButton form={form}>Preview</SubmitButton>
      <Button kind="danger" disabled={moves ? form.isBusy : 'See a preview first.'} onClick={seek}>
        Seek
      </Button>
    </>
  );

  return (
    <Dialog wide title={`Seek ${name}`} onClose={onClose}>
      <Form form={form} actions={actions}>
        <p>
          A seek recalls what members hold, and forgets the attempts so far. Nothing moves until you have seen
          a preview.
        </p>
        <SeekFields form={form} movable={movable} />
        {moves && <Moves moves={moves} />}
      </Form>
    </Dialog>
  );
}
