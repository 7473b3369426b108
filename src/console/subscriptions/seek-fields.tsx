// The fields of a seek, of a subscription or of a consumer group: where to, and in which topic and partition.

import type { VNode } from 'preact';
import { SelectField } from '../ui/fields.js';
import { type FormOptions, type FormState, insist } from '../ui/form.js';
import { POSITION_CHECKS, PositionFields, type PositionValues } from './position-fields.js';

interface SeekValues extends PositionValues {
  /** Each is empty for all. */
  readonly sourceTopic: string;
  readonly partition: string;
}

type Movable = readonly { readonly topic: string; readonly partition: number }[];

export const SEEK_BLAME = { offset: /^OFFSET_OUT_OF_RANGE/, partition: /^PARTITION_NOT_FOUND/ };

function optionsOf(names: readonly string[]): (readonly [string, string])[] {
  return [['', 'All'], ...[...new Set(names)].map((name) => [name, name] as const)];
}

function hasSeveralTopics(partitions: Movable): boolean {
  return new Set(partitions.map(({ topic }) => topic)).size > 1;
}

export function seekChecksOf(movable: Movable): NonNullable<FormOptions<SeekValues>['check']> {
  return {
    ...POSITION_CHECKS,
    sourceTopic: (text, { position }) =>
      insist(
        position !== 'offset' || text !== '' || !hasSeveralTopics(movable),
        'An offset belongs to one topic. Choose it.',
      ),
  };
}

interface SeekFieldsProps {
  readonly form: FormState<SeekValues>;
  readonly movable: Movable;
}

export function SeekFields({ form: { field }, movable }: SeekFieldsProps): VNode {
  return (
    <div class="fields">
      <PositionFields
        label="Move to"
        help="Back delivers messages again; forward skips them."
        position={field('position')}
        time={field('time')}
        offset={field('offset')}
      />
      {hasSeveralTopics(movable) && (
        <SelectField
          {...field('sourceTopic')}
          label="Topic"
          options={optionsOf(movable.map(({ topic }) => topic))}
          help="Moves it in this topic alone."
        />
      )}
      <SelectField
        {...field('partition')}
        label="Partition"
        options={optionsOf(movable.map(({ partition }) => String(partition)))}
        help="Moves it in this partition alone."
      />
    </div>
  );
}
