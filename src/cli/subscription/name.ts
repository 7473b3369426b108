// The two arguments that name a subscription, and the sentences that speak of it.

import type { Command } from 'commander';
import { quote } from '../../base/error.js';
import { checkSubscriptionName } from '../../base/subscription-name.js';
import { checkTopicName } from '../../base/topic-name.js';
import type { Subscription } from '../../client/index.js';
import { printWarning } from '../terminal/output.js';

/** Adds a command that takes `TOPIC NAME`. */
export function commandOnSubscription(parent: Command, verb: string): Command {
  return parent
    .command(verb)
    .argument('<topic>', 'the topic that the subscription belongs to')
    .argument('<name>', "the subscription's name");
}

/** As in `subscription "billing" of topic "orders"`. It throws for a bad name, so nobody is asked about one. */
export function nameInFull(topic: string, name: string): string {
  return `subscription ${quote(checkSubscriptionName(name))} of topic ${quote(checkTopicName(topic))}`;
}

export function warnIfIdle({ topic, name, state }: Pick<Subscription, 'topic' | 'name' | 'state'>): void {
  if (state !== 'active') {
    const [condition, verb, loss] =
      state === 'paused'
        ? ['is paused', 'resume', '']
        : ['has expired', 'renew', ' What is published until then will be skipped.'];

    printWarning(
      `The ${nameInFull(topic, name)} ${condition}, and delivers nothing until "towpath sub ${verb}".${loss}`,
    );
  }
}
