// The fields of a topic's form, in sections. The table of settings says what is in each.

import type { VNode } from 'preact';
import { isCompacted } from '../../base/retention.js';
import { OWNERSHIP_SETTINGS } from '../../settings/ownership.js';
import { TOPIC_SETTINGS } from '../../settings/topic.js';
import { useUnenforced } from '../access/unenforced.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { TextField } from '../ui/fields.js';
import type { FormState } from '../ui/form.js';
import { FormSection } from '../ui/form-section.js';
import { SettingFields } from '../ui/setting-fields.js';
import { CLEANUP_NAMES, permits, type TopicValues } from './topic-values.js';

const { settings } = TOPIC_SETTINGS;

const PERMISSIONS = [
  ['both', 'Publish and subscribe'],
  ['publish', 'Publish'],
  ['subscribe', 'Subscribe'],
  ['none', 'Neither'],
] as const;

interface SectionProps {
  readonly form: FormState<TopicValues>;
  readonly isNew: boolean;

  /** Whether the caller may choose the owner, and the log topic. */
  readonly mayOwn: boolean;
  readonly mayLog: boolean;
}

function Basics({ form, isNew }: SectionProps): VNode {
  const { field } = form;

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
      <SettingFields settings={settings} section="basics" form={form} />
    </FormSection>
  );
}

function Owner({ form, mayOwn }: SectionProps): VNode {
  const { values } = form;
  const { managesAnything } = useCaller();
  const { value: found } = useData(
    async (signal) =>
      managesAnything ? api.access.listApplications({ pageSize: 500 }, { signal }) : undefined,
    [managesAnything],
    { pollMs: 0 },
  );
  const unenforced = useUnenforced();
  const about = mayOwn
    ? (unenforced ?? 'The application that the topic belongs to, and the grant that it gets.')
    : 'Choosing this takes a manage grant on the topic and all below it. The grants from above apply.';

  return (
    <FormSection title="Owner" about={about}>
      <SettingFields
        settings={OWNERSHIP_SETTINGS.settings}
        section="owner"
        form={form}
        changes={{
          application: { disabled: !mayOwn, suggestions: found?.applications.map(({ name }) => name) },
          permission: { disabled: !mayOwn, options: PERMISSIONS },
          publishTags: { disabled: !mayOwn || !permits(values, 'publish') },
          subscribeTags: { disabled: !mayOwn || !permits(values, 'subscribe') },
        }}
      />
    </FormSection>
  );
}

function Storage({ form }: SectionProps): VNode {
  const ofRetention = { disabled: form.values.cleanup === 'compact' };
  const ofCompaction = { disabled: !isCompacted(form.values) };

  return (
    <FormSection
      title="Storage"
      about="How long messages are kept, and how safe one is when it is acknowledged."
    >
      <SettingFields
        settings={settings}
        section="storage"
        form={form}
        changes={{
          retentionMs: ofRetention,
          retentionBytes: ofRetention,
          cleanup: { options: Object.entries(CLEANUP_NAMES) },
          tombstoneRetentionMs: ofCompaction,
          minCompactionLagMs: ofCompaction,
          maxCompactionLagMs: ofCompaction,
        }}
      />
    </FormSection>
  );
}

function Records({ form, mayOwn, mayLog }: SectionProps): VNode {
  const { values } = form;

  return (
    <FormSection
      title="Logging and masking"
      about="What is recorded about each message, and what is kept out of it."
    >
      <SettingFields
        settings={settings}
        section="records"
        form={form}
        changes={{
          logTopic: { disabled: !values.logging || !mayLog },
          sensitiveFields: { wide: true },
          exemptSubtopics: { wide: true, disabled: !mayOwn },
        }}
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
