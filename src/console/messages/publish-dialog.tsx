// Publishes one message by hand.

import type { VNode } from 'preact';
import { quote } from '../../base/error.js';
import { errorFromWire } from '../../base/error-codec.js';
import { HOUR_MS } from '../../base/units.js';
import type { Topic } from '../../gen/towpath/v1/admin_pb.js';
import type { PublishedRecord } from '../../gen/towpath/v1/broker_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatTime } from '../data/format.js';
import { isCompactedTopic } from '../topics/compaction.js';
import { valuesOf } from '../topics/topic-values.js';
import { FormDialog } from '../ui/dialog.js';
import { parseTime, timeTextOf } from '../ui/field-text.js';
import { CheckField, partitionOptions, SelectField, TextArea, TextField } from '../ui/fields.js';
import { type FormState, insist, useForm } from '../ui/form.js';
import { DELIVERY_TYPE_NAMES } from '../ui/message-viewer.js';
import { NamesField } from '../ui/names-field.js';
import { toast } from '../ui/toast.js';

const BLANK = {
  value: '',
  key: '',
  headers: '',
  tags: [] as string[],
  onlyFor: '0',
  partition: '',
  idempotencyKey: '',
  delivery: 'now',
  deliverAt: '',
  isTombstone: false,
};

/** A time that is half typed reads as blank, so blank cannot stand for now. */
const DELIVERIES = [
  ['now', 'Now'],
  ['later', 'At a time'],
] as const;

function bytesOf(text: string): Uint8Array {
  return new TextEncoder().encode(text);
}

function parseHeaders(text: string): { name: string; value: Uint8Array }[] {
  const lines = text.split('\n').filter((line) => line.trim() !== '');

  return lines.map((line) => {
    const [, name, value = ''] = /^\s*([^=\s][^=]*)=(.*)$/s.exec(line) ?? [];

    if (name === undefined) {
      throw new Error(`${quote(line)} is not a header. Write name=value.`);
    }

    return { name: name.trim(), value: bytesOf(value) };
  });
}

function describeResult(partition: number | undefined, published: PublishedRecord | undefined): string {
  const { duplicate, offset, deliverAtMs } = published ?? {};
  const due = deliverAtMs === undefined ? undefined : formatTime(deliverAtMs);

  if (duplicate) {
    const first = due ? `was scheduled for ${due}` : `went to partition ${partition}, at offset ${offset}`;

    return `Not published: an earlier message has this idempotency key. It ${first}.`;
  }

  return due
    ? `Scheduled for ${due}, in partition ${partition}.`
    : `Published to partition ${partition}, at offset ${offset}.`;
}

async function publish(
  topic: string,
  {
    value,
    key,
    headers,
    tags,
    onlyFor,
    partition,
    idempotencyKey,
    delivery,
    deliverAt,
    isTombstone,
  }: typeof BLANK,
  requestId: string,
): Promise<void> {
  const record = {
    key: key === '' ? undefined : bytesOf(key),
    value: isTombstone ? undefined : bytesOf(value),
    headers: parseHeaders(headers),
    tags,
    onlyFor: Number(onlyFor),
    idempotencyKey,
    deliverAtMs: delivery === 'now' ? undefined : BigInt(parseTime(deliverAt)),
  };
  const { results } = await api.broker.publish({
    topic,
    records: [record],
    partition: partition === '' ? undefined : Number(partition),
    requestId,
  });
  const result = results[0]?.result;

  if (result?.case === 'error') {
    throw errorFromWire(result.value);
  }

  toast(describeResult(results[0]?.partition, result?.value), result?.value?.duplicate ? 'bad' : 'good');
}

interface FieldsProps {
  readonly form: FormState<typeof BLANK>;
  readonly topic: Topic;
}

function ContentFields({ form, topic }: FieldsProps): VNode {
  const { field } = form;
  const { settings, inheritedSensitiveFields } = topic;
  const needsKey = isCompactedTopic(topic);
  const masked = [settings?.sensitiveFields, ...inheritedSensitiveFields].flatMap(
    (list) => list?.names ?? [],
  );

  return (
    <>
      {' '}
      <TextArea
        {...field('value')}
        label="Value"
        rows={5}
        disabled={form.values.isTombstone}
        help={`A real message, which subscribers will get.${masked.length > 0 ? ` These fields are masked: ${masked.join(', ')}.` : ''}`}
      />
      <TextField
        {...field('key')}
        label="Key"
        placeholder={needsKey ? '' : 'None'}
        help={
          needsKey
            ? 'Compaction keeps the latest message of each key.'
            : 'Messages with one key stay in order.'
        }
      />
      {needsKey && (
        <CheckField
          {...field('isTombstone')}
          label="Tombstone"
          help="Sends no value, which deletes the key."
        />
      )}
    </>
  );
}

function DirectiveFields({ form, topic }: FieldsProps): VNode {
  const { field } = form;

  return (
    <>
      {' '}
      <TextField
        {...field('idempotencyKey')}
        label="Idempotency key"
        placeholder="None"
        help={`For ${valuesOf(topic).dedupeWindowMs}, another message with it is not written.`}
      />
      <SelectField
        {...field('delivery')}
        label="Deliver"
        options={DELIVERIES}
        help="A scheduled message waits outside the topic."
      />
      {form.values.delivery === 'later' && (
        <TextField
          {...field('deliverAt')}
          type="datetime-local"
          label="Deliver at"
          help="In your time zone, up to a year ahead."
        />
      )}
    </>
  );
}

interface PublishDialogProps {
  readonly topic: Topic;
  readonly onClose: () => void;
  readonly onPublished: () => void;
}

export function PublishDialog({ topic, onClose, onPublished }: PublishDialogProps): VNode {
  const { name, settings } = topic;
  const needsKey = isCompactedTopic(topic);
  const { publishTags } = useCaller().rightsOn(name);
  const form = useForm(
    { ...BLANK, tags: publishTags.slice(0, 1), deliverAt: timeTextOf(Date.now() + HOUR_MS) },
    {
      check: {
        headers: parseHeaders,
        deliverAt: (text, { delivery }) => delivery === 'later' && parseTime(text),
        key: (key) => insist(key !== '' || !needsKey, 'A message of a compacted topic needs a key.'),
      },
      blame: {
        value: /^(RECORD_TOO_LARGE|BATCH_TOO_LARGE|UNINSPECTABLE_VALUE)/,
        idempotencyKey: /^INVALID_ARGUMENT.* idempotency key/,
        deliverAt: /a year ahead/,
        tags: / tags? /,
      },

      async submit(values, { requestId }) {
        await publish(name, values, requestId);
        onClose();
        onPublished();
      },
    },
  );
  const { field } = form;
  const partitions = partitionOptions(settings?.partitions ?? 1);

  return (
    <FormDialog wide title={`Publish to ${name}`} form={form} action="Publish" onClose={onClose}>
      <div class="fields">
        <ContentFields form={form} topic={topic} />
        <NamesField
          {...field('tags')}
          label="Tags"
          suggestions={publishTags}
          help={
            publishTags.length > 0
              ? `Your grant takes one or more of: ${publishTags.join(', ')}.`
              : 'Subscriptions can filter by a tag.'
          }
        />
        <SelectField
          {...field('onlyFor')}
          label="Delivery type"
          options={Object.entries(DELIVERY_TYPE_NAMES)}
          help="Only subscriptions of this type deliver it."
        />
        <SelectField
          {...field('partition')}
          label="Partition"
          options={[['', 'By the key'], ...partitions]}
          help="Choosing one overrides the key."
        />
        <DirectiveFields form={form} topic={topic} />
        <TextArea {...field('headers')} label="Headers" rows={2} help="One on each line, as name=value." />
      </div>
    </FormDialog>
  );
}
