// Makes the calls of a plan.

import { TowpathError } from '../../base/error.js';
import type { Client } from '../../client/index.js';
import type { Step } from '../../offline/rehearsal.js';
import { inWords, SECTIONS } from './sections.js';

export const CALLS_AT_ONCE = 32;

function call({ admin, access }: Client, { section, action, values }: Step): Promise<unknown> {
  const { name = '', topic = '', application, role } = values;
  const isDelete = action === 'delete';
  const settings: object = {
    ...Object.fromEntries(
      SECTIONS[section].settings
        .filter((field) => field.name in values)
        .map((field) => [field.name, field.toSdk(values[field.name])]),
    ),
  };
  const place = { topic, ...(role ? { role } : { application }) };

  switch (section) {
    case 'applications':
      return isDelete ? access.deleteApplication(name) : access.createApplication({ name });
    case 'roles':
      return isDelete ? access.deleteRole(name) : access.createRole({ name });
    case 'topics':
      // Its own durable subscriptions have gone before it, and those of its subtopics may stay.
      return isDelete
        ? admin.deleteTopic(name, { force: true })
        : admin[`${action}Topic`]({ name, ...settings });
    case 'subscriptions':
      return isDelete
        ? admin.deleteSubscription(topic, name)
        : admin[`${action}Subscription`]({ topic, name, ...settings });
    case 'grants':
      return isDelete ? access.removeGrant(place) : access.setGrant({ ...place, ...settings });
    case 'quotas':
      return isDelete
        ? access.removeQuota(application ?? '')
        : access.setQuota({ name: application ?? '', ...settings, replace: true });
  }
}

/** Throws at the first that fails, once those beside it have ended. `done` gets each that was made. */
export async function perform(
  client: Client,
  stages: readonly (readonly Step[])[],
  done: Step[],
): Promise<void> {
  const attempt = (step: Step): Promise<TowpathError | undefined> =>
    call(client, step).then(
      () => void done.push(step),
      (error: unknown) => TowpathError.from(error),
    );

  for (const stage of stages) {
    for (let start = 0; start < stage.length; start += CALLS_AT_ONCE) {
      const steps = stage.slice(start, start + CALLS_AT_ONCE);
      const errors = await Promise.all(steps.map(attempt));

      for (const [index, step] of steps.entries()) {
        // It may have overtaken a step that it needs. In turn, they go as they did in the rehearsal.
        const first = errors[index];
        const error = first?.outcome === 'not-written' && !first.retryable ? await attempt(step) : first;

        if (error !== undefined) {
          const subject = inWords(SECTIONS[step.section], step.values);

          throw new TowpathError(error.reason, `Could not ${step.action} the ${subject}. ${error.message}`);
        }
      }
    }
  }
}
