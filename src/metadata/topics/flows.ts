// Where messages flow from one topic into another, by forwarding or as events for a log topic. No flow may lead back.

import { quote } from '../../base/error.js';
import { isInScope, type TreeScope } from '../../base/topic-name.js';
import type { DecisionContext } from '../decision.js';
import { invalidSetting } from '../../settings/invalid-setting.js';

export interface Flow {
  readonly root: string;
  readonly scope: TreeScope;
  readonly into: string;
}

/** Flows go by name, so that a topic which is made later, or made again, cannot close a cycle. */
export function checkNoCycle(
  { state, author }: DecisionContext,
  added: Flow,
  replaced: { readonly subscriptionId?: number; readonly topicId?: number },
): void {
  const forwards = [...state.subscriptionsById.values()]
    .filter(({ id, settings }) => id !== replaced.subscriptionId && settings.toTopic !== '')
    .map(({ topic, settings }) => ({ root: topic, scope: settings.scope, into: settings.toTopic }));
  const logs = [...state.topicsById.values()]
    .filter(({ id, settings }) => id !== replaced.topicId && settings.logTopic !== '')
    .map(({ name, settings }): Flow => ({ root: name, scope: 'topic', into: settings.logTopic }));
  const flows = [...forwards, ...logs];
  const paths = new Map([[added.into, [added.into]]]);

  for (const [name, path] of paths) {
    if (isInScope(name, added.root, added.scope)) {
      // The way back may lead through other teams' topics.
      const way = author.admin ? [name, ...path].map(quote).join(' to ') : `${quote(added.into)} leads back`;

      throw invalidSetting(
        `Messages would go round for ever: ${way}. Choose another topic, or a narrower scope.`,
      );
    }

    for (const { root, scope, into } of flows) {
      if (!paths.has(into) && isInScope(name, root, scope)) {
        paths.set(into, [...path, into]);
      }
    }
  }
}
