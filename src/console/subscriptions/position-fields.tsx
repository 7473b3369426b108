// The fields that name a position in a log, for where a subscription begins and for a seek.

import type { MessageInitShape } from '@bufbuild/protobuf';
import type { VNode } from 'preact';
import { Edge, type PositionSchema } from '../../gen/towpath/v1/broker_pb.js';
import { parseOffset, parseTime, timeTextOf } from '../ui/field-text.js';
import { SelectField, TextField } from '../ui/fields.js';
import type { Binding, FormOptions } from '../ui/form.js';

export interface PositionValues {
  readonly position: 'end' | 'start' | 'time' | 'offset';
  readonly time: string;
  readonly offset: string;
}

export const POSITION_CHECKS: FormOptions<PositionValues>['check'] = {
  time: (text, { position }) => position === 'time' && parseTime(text),
  offset: (text, { position }) => position === 'offset' && parseOffset(text),
};

export function initialPosition(position: PositionValues['position']): PositionValues {
  return { position, time: timeTextOf(Date.now()), offset: '' };
}

export function positionOf({
  position,
  time,
  offset,
}: PositionValues): MessageInitShape<typeof PositionSchema> {
  switch (position) {
    case 'time':
      return { at: { case: 'timeMs', value: BigInt(parseTime(time)) } };
    case 'offset':
      return { at: { case: 'offset', value: parseOffset(offset) } };
    default:
      return { at: { case: 'edge', value: position === 'start' ? Edge.START : Edge.END } };
  }
}

interface PositionFieldsProps {
  readonly label: string;
  readonly help: string;
  readonly position: Binding<PositionValues['position']>;
  readonly time: Binding<string>;
  readonly offset: Binding<string>;
}

export function PositionFields({ label, help, position, time, offset }: PositionFieldsProps): VNode {
  return (
    <>
      <SelectField
        {...position}
        label={label}
        help={help}
        options={[
          ['end', 'The end: new messages only'],
          ['start', 'The start: all that are kept'],
          ['time', 'A time'],
          ['offset', 'An offset'],
        ]}
      />
      {position.value === 'time' && (
        <TextField
          {...time}
          label="Time"
          type="datetime-local"
          help="The first message appended then or later comes next."
        />
      )}
      {position.value === 'offset' && (
        <TextField {...offset} label="Offset" help="The message that comes next, in each partition." />
      )}
    </>
  );
}
