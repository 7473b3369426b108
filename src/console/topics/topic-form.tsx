// The pages that create a topic or a subtopic, and edit one.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { normalizeTopicName, parentOf, ROOT } from '../../base/topic-name.js';
import { OwnershipSchema, type Topic } from '../../gen/towpath/v1/admin_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { navigate, useQuery } from '../shell/router.js';
import { FieldError, type FormState, useForm } from '../ui/form.js';
import { Forbidden, Loaded } from '../ui/loaded.js';
import { Page } from '../ui/page.js';
import { PageForm } from '../ui/page-form.js';
import type { Submission } from '../ui/submission.js';
import { toast } from '../ui/toast.js';
import { isSame, useEdit } from '../ui/use-edit.js';
import { loadInherited } from './inheritance.js';
import { decideOwnership } from './ownership.js';
import { mayCreate, mayCreateAnywhere } from './rights.js';
import { mayShorten } from './shortening.js';
import { TopicFields } from './topic-fields.js';
import {
  BLAME,
  CHECKS,
  DEFAULT_VALUES,
  pickSettings,
  settingsOf,
  type TopicValues,
  valuesOf,
} from './topic-values.js';

const TOPICS = { label: 'Topics', href: '/topics' };

function CreateForm({ parent }: { parent: string }): VNode {
  const caller = useCaller();

  // A field follows the name until the user changes it.
  const [chosen, setChosen] = useState<Partial<TopicValues>>({});

  const submit = async (typed: TopicValues, { requestId }: Submission): Promise<void> => {
    const name = normalizeTopicName(typed.name.trim());
    const isManager = caller.managesTree(name);

    if (!mayCreate(caller, name)) {
      throw new FieldError(
        'name',
        'You may create a topic only below one where you may publish, or where you manage.',
      );
    }

    // Enter may come before the form has caught up with the name.
    const values = { ...typed, ...(await loadInherited(caller, name)), ...chosen };

    await api.admin.createTopic({
      name,
      settings: settingsOf(isManager ? values : { ...values, logTopic: '' }),
      ownership: isManager
        ? await decideOwnership(name, values, { edited: Object.keys(chosen), isNew: true })
        : { application: values.application },
      requestId,
    });

    toast(`Created ${name}.`);
    navigate(links.topic(name));
  };

  const initial = { ...DEFAULT_VALUES, name: parent && `${parent}.` };
  const plain = useForm(initial, { check: CHECKS, blame: BLAME, submit });
  const typedName = normalizeTopicName(plain.values.name.trim());
  const above = parentOf(typedName) ?? ROOT;
  const inherited = useData((signal) => loadInherited(caller, above, { signal }), [above], {
    pollMs: 0,
    keep: true,
  });
  const shown = { ...plain.values, ...inherited.value, ...chosen };
  const isManager = caller.managesTree(typedName);

  const field: FormState<TopicValues>['field'] = (name) => ({
    ...plain.field(name),
    value: shown[name],

    onChange(value) {
      if (!isSame(value, shown[name])) {
        setChosen((last) => ({ ...last, [name]: value }));
        plain.field(name).onChange(value);
      }
    },
  });
  const form = { ...plain, values: shown, field };

  return (
    <PageForm form={form} action="Create topic" back="/topics">
      <TopicFields form={form} isNew mayOwn={isManager} mayLog={isManager} />
    </PageForm>
  );
}

export function NewTopic(): VNode {
  const parent = normalizeTopicName(useQuery('parent'));

  return (
    <Page title={parent ? `Add a subtopic to ${parent}` : 'Create a topic'} crumbs={[TOPICS]}>
      {mayCreateAnywhere(useCaller()) ? (
        <CreateForm key={parent} parent={parent} />
      ) : (
        <Forbidden>Creating a topic takes a publish grant above it, or a manage grant.</Forbidden>
      )}
    </Page>
  );
}

/** Sends only what the user changed, and only if nobody else has changed that since it was read. */
async function saveEdit(values: TopicValues, read: Topic, { requestId }: Submission): Promise<void> {
  const { name, id, application, ownerRights } = read;
  const before = valuesOf(read);
  const edited = (Object.keys(values) as (keyof TopicValues)[]).filter(
    (field) => !isSame(values[field], before[field]),
  );
  const isOwnerEdited = edited.some((field) => field in OwnershipSchema.field);
  const settings = pickSettings(settingsOf(values), edited);

  if (!(await mayShorten(read, settings))) {
    return;
  }

  if (edited.length > 0) {
    await api.admin.updateTopic({
      name,
      settings,
      ownership: isOwnerEdited ? await decideOwnership(name, values, { edited, isNew: false }) : undefined,
      expected: {
        id,
        settings: pickSettings(read.settings, edited),
        ...(isOwnerEdited && { application, ownerRights }),
      },
      requestId,
    });
    toast(`Saved ${name}.`);
  }

  navigate(links.topic(name));
}

function EditForm({ topic }: { topic: Topic }): VNode {
  const { name } = topic;
  const form = useEdit(topic, {
    check: CHECKS,
    blame: BLAME,
    conflict: `The settings of ${name} were changed meanwhile.`,
    valuesOf,
    reread: async () => (await api.admin.getTopic({ name })).topic ?? topic,
    save: saveEdit,
  });

  return (
    <PageForm form={form} action="Save" back={links.topic(name)}>
      <TopicFields form={form} isNew={false} mayOwn={useCaller().managesTree(name)} mayLog />
    </PageForm>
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
