// One message in full. A list has only the start of a large one, so that is fetched when it is opened.

import type { VNode } from 'preact';
import { TowpathError } from '../../base/error.js';
import type { ListedMessage } from '../../gen/towpath/v1/browse_pb.js';
import type { Record as WireRecord } from '../../gen/towpath/v1/record_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { Loaded } from '../ui/loaded.js';
import { RecordViewer } from '../ui/message-viewer.js';
import { Time } from '../ui/page.js';
import { MessageId } from './message-id.js';
import { isTombstone } from './value-preview.js';

interface MessageDetailProps {
  readonly topic: string;
  readonly message: ListedMessage;
  readonly inCompacted: boolean;
}

async function loadRecord(
  { topic, message }: MessageDetailProps,
  tags: string[],
  signal: AbortSignal,
): Promise<WireRecord> {
  const { partition, offset, truncated } = message;
  const from = { at: { case: 'offset', value: offset } } as const;

  if (!truncated && message.record !== undefined) {
    return message.record;
  }

  const [first] = (await api.broker.fetch({ topic, partition, from, tags, maxRecords: 1 }, { signal }))
    .batches;
  const record = first?.batch?.records[0];

  // If compaction has taken it since it was listed, a fetch gives the next.
  if (record === undefined || first?.baseOffset !== offset) {
    throw new TowpathError('OFFSET_OUT_OF_RANGE', 'The message is no longer in the log.');
  }

  return record;
}

export function MessageDetail(props: MessageDetailProps): VNode {
  const {
    topic,
    inCompacted,
    message: { id, partition, offset, appendTimeMs, record: listed },
  } = props;
  const caller = useCaller();
  const data = useData((signal) => loadRecord(props, caller.rightsOn(topic).subscribeTags, signal), [id], {
    pollMs: 0,
  });
  const facts = {
    Id: <MessageId topic={topic} id={id} />,
    Place: `Partition ${partition}, offset ${offset}`,
    Appended: <Time ms={appendTimeMs} as="precise" />,
    Tombstone: isTombstone(listed, inCompacted) && 'It deletes its key.',
  };

  return <Loaded data={data}>{(record) => <RecordViewer record={record} facts={facts} />}</Loaded>;
}
