// The fields of a topic's form, in sections, with a line on each setting.

import type { VNode } from 'preact';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { CheckField, DurationField, SelectField, SizeField, TextField } from '../ui/fields.js';
import type { FormState } from '../ui/form.js';
import { FormSection } from '../ui/form-section.js';
import { NamesField } from '../ui/names-field.js';
import { permits, type TopicValues } from './topic-values.js';

interface SectionProps {
  readonly form: FormState<TopicValues>;
  readonly isNew: boolean;

  /** Whether the caller may choose the owner, and the log topic. */
  readonly mayOwn: boolean;
  readonly mayLog: boolean;
}

function Basics({ form: { field }, isNew }: SectionProps): VNode {
  return (
    <FormSection title="Basics" about="The name is for good. Partitions can be added, but not removed.">
      <TextField
        {...field('name')}
        label="Name"
        autofocus={isNew}
        disabled={!isNew}
        placeholder="orders.paid"
        help="Letters, digits, _ and -. A dot begins a subtopic."
      />
      <TextField
        {...field('description')}
        label="Description"
        help="What is in it, for those who come across it."
      />
      <TextField
        {...field('partitions')}
        label="Partitions"
        help="Lanes that are read in parallel. Adding some moves keys."
      />
      <TextField
        {...field('replicas')}
        label="Replicas"
        placeholder="3, or all nodes if there are fewer"
        help="Copies of each partition. Three survive the loss of a node. A change copies in the background."
      />
    </FormSection>
  );
}

function Owner({ form: { field, values }, mayOwn }: SectionProps): VNode {
  const { managesAnything, accessControl } = useCaller();
  const { value: found } = useData(
    async (signal) =>
      managesAnything ? api.access.listApplications({ pageSize: 500 }, { signal }) : undefined,
    [managesAnything],
    { pollMs: 0 },
  );
  const about = !accessControl
    ? 'Access control is off, so nothing enforces this yet.'
    : mayOwn
      ? 'The application that the topic belongs to, and the grant that it gets.'
      : 'Choosing this takes a manage grant on the topic and all below it. The grants from above apply.';

  return (
    <FormSection title="Owner" about={about}>
      <TextField
        {...field('application')}
        label="Application"
        disabled={!mayOwn}
        suggestions={found?.applications.map(({ name }) => name)}
        help="It must exist. It keeps a grant that it has here, unless you change the permission or tags."
      />
      <SelectField
        {...field('permission')}
        label="Permission"
        disabled={!mayOwn}
        options={[
          ['both', 'Publish and subscribe'],
          ['publish', 'Publish'],
          ['subscribe', 'Subscribe'],
          ['none', 'Neither'],
        ]}
        help="What that application may do here, and in subtopics where it has no grant of its own."
      />
      <NamesField
        {...field('publishTags')}
        label="Publish tags"
        disabled={!mayOwn || !permits(values, 'publish')}
        help="If any, its messages must have tags, and only these."
      />
      <NamesField
        {...field('subscribeTags')}
        label="Subscribe tags"
        disabled={!mayOwn || !permits(values, 'subscribe')}
        help="If any, it may read only messages with one of these tags."
      />
    </FormSection>
  );
}

function Storage({ form: { field } }: SectionProps): VNode {
  return (
    <FormSection
      title="Storage"
      about="How long messages are kept, and how safe one is when it is acknowledged."
    >
      <DurationField
        {...field('retentionMs')}
        label="Retention time"
        help="How long a message is kept: such as 12h, 7d or forever."
      />
      <SizeField
        {...field('retentionBytes')}
        label="Size limit"
        placeholder="No limit"
        help="Past this, such as 10GB, a partition drops its oldest data."
      />
      <SizeField
        {...field('maxMessageBytes')}
        label="Largest message"
        help="A larger one is refused. From 1KiB to 8MiB."
      />
      <SizeField
        {...field('segmentBytes')}
        label="Segment size"
        help="Disk is freed one such file at a time. From 1KiB to 1GiB."
      />
      <CheckField
        {...field('syncReplication')}
        label="Synchronous replication"
        help="Waits for every replica, not just most. Writes then fail while one is down."
      />
      <CheckField
        {...field('syncFlush')}
        label="Synchronous flush"
        help="Waits for the disk. Without it writes are faster, but a power cut can lose some."
      />
    </FormSection>
  );
}

function Records({ form: { field, values }, mayOwn, mayLog }: SectionProps): VNode {
  return (
    <FormSection
      title="Logging and masking"
      about="What is recorded about each message, and what is kept out of it."
    >
      <CheckField
        {...field('logging')}
        label="Logging"
        help="Records each publish and delivery, for tracing."
      />
      <TextField
        {...field('logTopic')}
        label="Log topic"
        placeholder="None"
        disabled={!values.logging || !mayLog}
        help="An existing topic that also gets those events, as JSON."
      />
      <NamesField
        {...field('sensitiveFields')}
        label="Sensitive fields"
        wide
        help="Their values become *** before a message is stored, here and in every subtopic. They add to the fields of the topics above. A message that cannot be inspected is refused."
      />
      <NamesField
        {...field('exemptSubtopics')}
        label="Exempt subtopics"
        wide
        disabled={!mayOwn}
        help="The whole names of subtopics that, with all below them, do not inherit these fields."
      />
    </FormSection>
  );
}

export function TopicFields(props: SectionProps): VNode {
  return (
    <div class="card">
      <Basics {...props} />
      <Owner {...props} />
      <Storage {...props} />
      <Records {...props} />
    </div>
  );
}
