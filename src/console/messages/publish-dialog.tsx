// Publishes one message by hand.

import type { VNode } from 'preact';
import { quote } from '../../base/error.js';
import { errorFromWire } from '../../base/error-codec.js';
import type { Topic } from '../../gen/towpath/v1/admin_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { FormDialog } from '../ui/dialog.js';
import { partitionOptions, SelectField, TextArea, TextField } from '../ui/fields.js';
import { useForm } from '../ui/form.js';
import { DELIVERY_TYPE_NAMES } from '../ui/message-viewer.js';
import { NamesField } from '../ui/names-field.js';
import { toast } from '../ui/toast.js';

const BLANK = { value: '', key: '', headers: '', tags: [] as string[], onlyFor: '0', partition: '' };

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

async function publish(
  topic: string,
  { value, key, headers, tags, onlyFor, partition }: typeof BLANK,
  requestId: string,
): Promise<void> {
  const record = {
    key: key === '' ? undefined : bytesOf(key),
    value: bytesOf(value),
    headers: parseHeaders(headers),
    tags,
    onlyFor: Number(onlyFor),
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

  toast(`Published to partition ${results[0]?.partition}, at offset ${result?.value?.offset}.`);
}

interface PublishDialogProps {
  readonly topic: Topic;
  readonly onClose: () => void;
  readonly onPublished: () => void;
}

export function PublishDialog({
  topic: { name, settings, inheritedSensitiveFields },
  onClose,
  onPublished,
}: PublishDialogProps): VNode {
  const { publishTags } = useCaller().rightsOn(name);
  const masked = [settings?.sensitiveFields, ...inheritedSensitiveFields].flatMap(
    (list) => list?.names ?? [],
  );
  const form = useForm(
    { ...BLANK, tags: publishTags.slice(0, 1) },
    {
      check: { headers: parseHeaders },
      blame: { value: /^(RECORD_TOO_LARGE|BATCH_TOO_LARGE|UNINSPECTABLE_VALUE)/, tags: / tags? / },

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
        <TextArea
          {...field('value')}
          label="Value"
          rows={7}
          help={`A real message, which subscribers will get.${masked.length > 0 ? ` These fields are masked: ${masked.join(', ')}.` : ''}`}
        />
        <TextField
          {...field('key')}
          label="Key"
          placeholder="None"
          help="Messages with one key stay in order."
        />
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
        <TextArea {...field('headers')} label="Headers" rows={2} help="One on each line, as name=value." />
      </div>
    </FormDialog>
  );
}
