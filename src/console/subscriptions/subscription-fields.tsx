// The fields of a subscription's form, in sections. The table of settings says what is in each.

import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { normalizeTopicName } from '../../base/topic-name.js';
import { SUBSCRIPTION_SETTINGS } from '../../settings/subscription.js';
import { appliesTo, type NamedSetting } from '../../settings/table.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { CheckField, DurationField, SelectField, TextField, type TextFieldProps } from '../ui/fields.js';
import type { FormState } from '../ui/form.js';
import { FormSection } from '../ui/form-section.js';
import { SettingFields } from '../ui/setting-fields.js';
import { HeadersField } from './headers-field.js';
import { PositionFields } from './position-fields.js';
import type { SubscriptionValues } from './subscription-values.js';

const MAX_SUGGESTIONS = 20;

export const SCOPE_NAMES = {
  topic: 'The topic alone',
  children: 'The level below the topic',
  tree: 'The topic and all below it',
};
export const ORDER_NAMES = { auto: 'Automatic', partition: 'By partition', key: 'By key', none: 'None' };
export const FORMAT_NAMES = { simplified: 'Simplified', json: 'JSON', xml: 'XML' };
export const RETRY_NAMES = { backoff: 'Backoff', decay: 'Decay', list: 'Delays of your own', none: 'None' };

const TYPE_NAMES = {
  pull: 'Pull',
  http: 'Push to a URL',
  topic: 'Push to another topic',
  mail: 'Push by mail',
};

const TYPE_HELP = {
  pull: 'Your programs join as members, and share the messages.',
  http: 'The broker posts each message, signed. Any 2xx is a success.',
  topic: 'The broker appends each message there, in partition order.',
  mail: "The broker sends one mail for each, through the nodes' relay.",
};
const FORMAT_HELP = {
  simplified: 'The published bytes, as they are.',
  json: 'One flat object, with the message, its id and its topic.',
  xml: 'A Notification element, with the message, its id and its topic.',
};
const ORDER_HELP = {
  auto: 'By partition, but by key for posts and mail from several.',
  partition: 'An unsettled message holds back the rest of its partition.',
  key: 'An unsettled message holds back only those with its key.',
  none: 'An unsettled message holds nothing back.',
};
const RETRY_HELP = {
  backoff: '3 retries, each after a random 10 to 20 seconds.',
  decay: '176 retries over a day, after 1, 2, 4 and so on up to 512 seconds.',
  list: 'One retry for each delay that you give.',
  none: 'The first failure makes a dead letter.',
};

interface SectionProps {
  readonly form: FormState<SubscriptionValues>;

  /** Absent while the subscription is yet to be created. */
  readonly creator?: string;
}

export function settingsFor({ type }: SubscriptionValues): NamedSetting[] {
  return SUBSCRIPTION_SETTINGS.settings.filter((setting) => appliesTo(setting, type));
}

function optionsOf<Value extends string>(names: Record<Value, string>): [Value, string][] {
  return Object.entries(names) as [Value, string][];
}

function TopicField(props: TextFieldProps): VNode {
  const prefix = normalizeTopicName(props.value.trim());
  const { value: found } = useData(
    async (signal) =>
      props.disabled ? undefined : api.admin.listTopics({ prefix, pageSize: MAX_SUGGESTIONS }, { signal }),
    [prefix],
    { pollMs: 0, keep: true },
  );

  return <TextField {...props} suggestions={found?.topics.map(({ name }) => name) ?? []} />;
}

function Source({ form, creator }: SectionProps): VNode {
  const { field, values } = form;
  const isNew = creator === undefined;
  const { subscribeTags } = useCaller().rightsOn(normalizeTopicName(values.topic.trim()));
  const hadTopic = useRef(values.topic !== '').current;

  return (
    <FormSection title="Source" about="Which messages it gets. The topic and the name are for good.">
      <TopicField
        {...field('topic')}
        label="Topic"
        disabled={!isNew}
        autofocus={!hadTopic}
        help="The topic that it belongs to, which must exist."
      />
      <TextField
        {...field('name')}
        label="Name"
        disabled={!isNew}
        autofocus={isNew && hadTopic}
        placeholder="billing"
        help="A letter, then letters, digits and hyphens."
      />
      <SettingFields
        settings={settingsFor(values)}
        section="source"
        form={form}
        changes={{
          scope: {
            options: optionsOf(SCOPE_NAMES),
            ...(!isNew && { help: 'Topics that a wider scope brings in begin at their end.' }),
          },
          filterTag: { suggestions: subscribeTags },
        }}
      />
      {isNew && (
        <PositionFields
          label="Begin at"
          help="Where it begins in each partition. A seek can move it."
          position={field('position')}
          time={field('time')}
          offset={field('offset')}
        />
      )}
    </FormSection>
  );
}

function Delivery({ form, creator }: SectionProps): VNode {
  const { field, values } = form;
  const { type } = values;
  const isNew = creator === undefined;

  return (
    <FormSection
      title="Delivery"
      about="How messages reach their consumer. The type is for good; its target can be changed."
    >
      <SelectField
        {...field('type')}
        label="Type"
        disabled={!isNew}
        options={optionsOf(TYPE_NAMES)}
        help={TYPE_HELP[type]}
      />
      <SettingFields
        settings={settingsFor(values)}
        section="delivery"
        form={form}
        changes={{
          url: {
            placeholder: 'https://example.com/hook',
            ...(!isNew && { help: 'Only its host is shown. To change it, write out the whole URL.' }),
          },
          headers: { List: HeadersField },
          toTopic: { Text: TopicField },
          mail: { placeholder: 'ops@example.com' },
          format: { options: optionsOf(FORMAT_NAMES), help: FORMAT_HELP[values.format] },
        }}
      />
    </FormSection>
  );
}

function Failures({ form, creator }: SectionProps): VNode {
  const { field, values } = form;
  const isForwarding = values.type === 'topic';
  const order = isForwarding ? 'partition' : values.order;
  const orders = optionsOf(ORDER_NAMES).filter(([name]) => name !== 'auto' || creator === undefined);

  return (
    <FormSection
      title="Order and retries"
      about="When its retries run out, a message is kept for 14 days as a dead letter."
    >
      <SettingFields
        settings={settingsFor(values)}
        section="failures"
        form={form}
        changes={{
          order: { value: order, disabled: isForwarding, options: orders, help: ORDER_HELP[order] },
          retry: { options: optionsOf(RETRY_NAMES), help: RETRY_HELP[values.retry] },
        }}
      />
      {values.retry === 'list' && (
        <TextField
          {...field('delays')}
          label="Delays"
          wide
          help="The wait before each retry, with commas between. At most 200, each up to 7d."
        />
      )}
    </FormSection>
  );
}

function Lifetime({ form }: SectionProps): VNode {
  const { field, values } = form;

  return (
    <FormSection
      title="Lifetime"
      about="How long it lasts. An expiry can be renewed; durability is for good."
    >
      <DurationField
        {...field('lifetime')}
        label="Expires in"
        placeholder="Never"
        help="Such as 12h or 30d. From then on it gets nothing."
      />
      <SettingFields settings={settingsFor(values)} section="lifetime" form={form} />
    </FormSection>
  );
}

export function SubscriptionFields(props: SectionProps): VNode {
  const { form, creator } = props;
  const { accessControl, name } = useCaller();

  return (
    <div class="card">
      <Source {...props} />
      <Delivery {...props} />
      <Failures {...props} />
      {creator === undefined && <Lifetime {...props} />}
      {creator !== undefined && accessControl && (
        <FormSection title="Creator" about={`It delivers only what its creator, ${creator}, may read.`}>
          <CheckField
            {...form.field('takeOver')}
            label="Take over"
            help={`Makes ${name} its creator. That revives one whose creator has been deleted.`}
          />
        </FormSection>
      )}
    </div>
  );
}
