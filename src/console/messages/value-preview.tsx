// The start of a message's value, for a table's cell.

import type { VNode } from 'preact';
import type { Record as WireRecord } from '../../gen/towpath/v1/record_pb.js';
import { textOf } from '../data/payload.js';
import { Badge, None } from '../ui/page.js';
import { InlineBytes, VisibleText } from '../ui/visible-text.js';

const PREVIEW_BYTES = 240;

/** In any other topic, a message without a value deletes nothing. */
export function isTombstone(record: WireRecord | undefined, inCompacted: boolean): boolean {
  return inCompacted && record?.key !== undefined && record.value === undefined;
}

export function ValuePreview({
  record,
  inCompacted,
}: {
  record: WireRecord | undefined;
  inCompacted: boolean;
}): VNode {
  const value = record?.value;

  if (value === undefined) {
    return isTombstone(record, inCompacted) ? <Badge tone="warn">Tombstone</Badge> : <None>no value</None>;
  }

  const text = textOf(value.subarray(0, PREVIEW_BYTES), value.length > PREVIEW_BYTES);

  return text ? (
    <span class="mono">
      <VisibleText text={text} />
    </span>
  ) : (
    <InlineBytes bytes={value} />
  );
}
