// The pages that create a topic or a subtopic, and edit one.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { normalizeTopicName } from '../../base/topic-name.js';
import type { Topic } from '../../gen/towpath/v1/admin_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { navigate, useQuery } from '../shell/router.js';
import { Button } from '../ui/button.js';
import { FieldError, Form, type FormStatus, SubmitButton, useForm } from '../ui/form.js';
import { Forbidden, Loaded } from '../ui/loaded.js';
import { Page } from '../ui/page.js';
import { toast } from '../ui/toast.js';
import { mayCreate, mayCreateAnywhere } from './rights.js';
import { TopicFields } from './topic-fields.js';
import {
  BLAME,
  changesOf,
  CHECKS,
  DEFAULT_VALUES,
  ownershipOf,
  ownerValuesOf,
  settingsOf,
  type TopicValues,
  valuesOf,
} from './topic-values.js';

const TOPICS = { label: 'Topics', href: '/topics' };

function actionsOf(form: FormStatus, action: string, back: string): VNode {
  return (
    <>
      <Button href={back}>Cancel</Button>
      <SubmitButton form={form}>{action}</SubmitButton>
    </>
  );
}

function CreateForm({ initial }: { initial: TopicValues }): VNode {
  const caller = useCaller();

  const submit = async (values: TopicValues): Promise<void> => {
    const name = normalizeTopicName(values.name.trim());
    const isManager = caller.managesTree(name);

    if (!mayCreate(caller, name)) {
      throw new FieldError(
        'name',
        'You may create a topic only below one where you may publish, or where you manage.',
      );
    }

    await api.admin.createTopic({
      name,
      settings: settingsOf(isManager ? values : { ...values, logTopic: '' }),
      ownership: isManager ? ownershipOf(values) : { application: initial.application },
    });
    toast(`Created ${name}.`);
    navigate(links.topic(name));
  };

  const form = useForm(initial, { check: CHECKS, blame: BLAME, submit });
  const isManager = caller.managesTree(normalizeTopicName(form.values.name.trim()));

  return (
    <Form form={form} actions={actionsOf(form, 'Create topic', '/topics')}>
      <TopicFields form={form} isNew mayOwn={isManager} mayLog={isManager} />
    </Form>
  );
}

/** A subtopic begins with its parent's owner and sensitive fields, so that adding one opens nothing by oversight. */
async function loadInitial(parent: string, signal: AbortSignal): Promise<TopicValues> {
  if (parent === '') {
    return DEFAULT_VALUES;
  }

  const { branches } = await api.admin.listBranches({ prefix: parent, pageSize: 1 }, { signal });
  const topic = branches.find(({ name }) => name === parent)?.topic;
  const inherited = topic && { ...ownerValuesOf(topic), sensitiveFields: valuesOf(topic).sensitiveFields };

  const values = { ...DEFAULT_VALUES, ...inherited, name: `${parent}.` };

  return values.permission === 'none' ? { ...values, permission: DEFAULT_VALUES.permission } : values;
}

export function NewTopic(): VNode {
  const parent = normalizeTopicName(useQuery('parent'));
  const initial = useData((signal) => loadInitial(parent, signal), [parent], { pollMs: 0 });

  return (
    <Page title={parent ? `Add a subtopic to ${parent}` : 'Create a topic'} crumbs={[TOPICS]}>
      {mayCreateAnywhere(useCaller()) ? (
        <Loaded data={initial}>{(values) => <CreateForm key={parent} initial={values} />}</Loaded>
      ) : (
        <Forbidden>Creating a topic takes a publish grant above it, or a manage grant.</Forbidden>
      )}
    </Page>
  );
}

function EditForm({ topic }: { topic: Topic }): VNode {
  const { name } = topic;
  const [initial] = useState(valuesOf(topic));

  const submit = async (values: TopicValues): Promise<void> => {
    if (JSON.stringify(values) !== JSON.stringify(initial)) {
      await api.admin.updateTopic({ name, ...changesOf(initial, values) });
      toast(`Saved ${name}.`);
    }

    navigate(links.topic(name));
  };

  const form = useForm(initial, { check: CHECKS, blame: BLAME, submit });

  return (
    <Form form={form} actions={actionsOf(form, 'Save', links.topic(name))}>
      <TopicFields form={form} isNew={false} mayOwn={useCaller().managesTree(name)} mayLog />
    </Form>
  );
}

function LoadedEditForm({ name }: { name: string }): VNode {
  const data = useData((signal) => api.admin.getTopic({ name }, { signal }), [name], { pollMs: 0 });

  return <Loaded data={data}>{({ topic }) => topic && <EditForm topic={topic} />}</Loaded>;
}

export function EditTopic({ name }: { name: string }): VNode {
  return (
    <Page title={`Edit ${name}`} crumbs={[TOPICS, { label: name, href: links.topic(name) }]}>
      {useCaller().rightsOn(name).manage ? (
        <LoadedEditForm name={name} />
      ) : (
        <Forbidden>Editing a topic takes a manage grant on it.</Forbidden>
      )}
    </Page>
  );
}
