// The pages that create a subscription, and edit one.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { quote, TowpathError } from '../../base/error.js';
import { normalizeTopicName } from '../../base/topic-name.js';
import type { Subscription } from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { navigate, useQuery } from '../shell/router.js';
import { FieldError, useForm } from '../ui/form.js';
import { Forbidden, Loaded } from '../ui/loaded.js';
import { Page } from '../ui/page.js';
import { PageForm } from '../ui/page-form.js';
import { SecretDialog } from '../ui/secret-dialog.js';
import type { Submission } from '../ui/submission.js';
import { toast } from '../ui/toast.js';
import { SUBSCRIPTIONS_CRUMB } from './labels.js';
import { mayNarrow } from './narrowing.js';
import { positionOf } from './position-fields.js';
import { mayControl, maySubscribeAnywhere } from './rights.js';
import { SIGNING_ADVICE } from './subscription-actions.js';
import { SubscriptionFields } from './subscription-fields.js';
import {
  BLAME,
  changesOf,
  CHECKS,
  expiryOf,
  initialValues,
  settingsOf,
  type SubscriptionValues,
  valuesOf,
} from './subscription-values.js';

const DELAYS_STAY = ' Messages that already wait keep their delay, unless you press Retry now.';

/** The form names two topics, and only the message tells which of them is missing. */
function blameTopic(thrown: unknown, { type, toTopic }: SubscriptionValues): never {
  const { reason, message } = TowpathError.from(thrown);
  const isTarget = type === 'topic' && message.includes(quote(normalizeTopicName(toTopic.trim())));

  throw reason === 'TOPIC_NOT_FOUND' ? new FieldError(isTarget ? 'toTopic' : 'topic', message) : thrown;
}

function CreateForm({ initial }: { initial: SubscriptionValues }): VNode {
  const [created, setCreated] = useState<{ name: string; secret: string; href: string }>();

  const submit = async (values: SubscriptionValues, { requestId, startMs }: Submission): Promise<void> => {
    const topic = normalizeTopicName(values.topic.trim());
    const name = values.name.trim();
    const href = links.subscription(topic, name);
    const { secret } = await api.admin
      .createSubscription({
        topic,
        name,
        settings: settingsOf(values),
        from: positionOf(values),
        expireTimeMs: expiryOf(values.lifetime, startMs),
        requestId,
      })
      .catch((thrown: unknown) => blameTopic(thrown, values));

    toast(`Created ${name}.`);

    if (secret === '') {
      navigate(href);
    } else {
      setCreated({ name, secret, href });
    }
  };

  const form = useForm(initial, { check: CHECKS, blame: BLAME, submit });
  const back = initial.topic ? links.topic(initial.topic, 'subscriptions') : '/subscriptions';

  return (
    <>
      <PageForm form={form} action="Create subscription" back={back}>
        <SubscriptionFields form={form} />
      </PageForm>
      {created && (
        <SecretDialog
          title={`The secret of ${created.name}`}
          secrets={{ 'Signing secret': created.secret }}
          advice={SIGNING_ADVICE}
          onClose={() => navigate(created.href)}
        />
      )}
    </>
  );
}

export function NewSubscription(): VNode {
  const caller = useCaller();
  const topic = normalizeTopicName(useQuery('topic'));

  // A grant with tags allows no subscription without one of them.
  const [tag = ''] = caller.rightsOn(topic).subscribeTags;

  return (
    <Page title={topic ? `Subscribe to ${topic}` : 'Create a subscription'} crumbs={[SUBSCRIPTIONS_CRUMB]}>
      {maySubscribeAnywhere(caller) ? (
        <CreateForm key={topic} initial={initialValues(topic, tag)} />
      ) : (
        <Forbidden>Creating a subscription takes a subscribe grant.</Forbidden>
      )}
    </Page>
  );
}

function EditForm({ subscription }: { subscription: Subscription }): VNode {
  const { topic, name, creator } = subscription;
  const [initial] = useState(valuesOf(subscription));
  const back = links.subscription(topic, name);

  const submit = async (values: SubscriptionValues, { requestId }: Submission): Promise<void> => {
    if (JSON.stringify(values) !== JSON.stringify(initial)) {
      const settings = changesOf(initial, values);

      if (!(await mayNarrow(subscription, settings))) {
        return;
      }

      await api.admin
        .updateSubscription({ topic, name, settings, takeOver: values.takeOver, requestId })
        .catch((thrown: unknown) => blameTopic(thrown, values));
      toast(`Saved ${name}.${settings.retry ? DELAYS_STAY : ''}`);
    }

    navigate(back);
  };

  const form = useForm(initial, { check: CHECKS, blame: BLAME, submit });

  return (
    <PageForm form={form} action="Save" back={back}>
      <SubscriptionFields form={form} creator={creator} />
    </PageForm>
  );
}

export function EditSubscription({ topic, name }: { topic: string; name: string }): VNode {
  const caller = useCaller();
  const data = useData((signal) => api.admin.getSubscription({ topic, name }, { signal }), [topic, name], {
    pollMs: 0,
  });

  return (
    <Page
      title={`Edit ${name}`}
      crumbs={[SUBSCRIPTIONS_CRUMB, { label: name, href: links.subscription(topic, name) }]}
    >
      <Loaded data={data}>
        {({ subscription }) =>
          subscription && mayControl(caller, subscription) ? (
            <EditForm subscription={subscription} />
          ) : (
            <Forbidden>
              Editing another's subscription takes a manage grant on its topic and all below it.
            </Forbidden>
          )
        }
      </Loaded>
    </Page>
  );
}
