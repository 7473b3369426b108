// Whose permit counts: a caller's own, or for what the broker does by itself, that of whoever set it up.

import { quote } from '../base/error.js';
import { isClosed, type Stage } from '../base/protection.js';
import { ANONYMOUS, isUser, type Principal } from '../metadata/access/access-state.js';
import type { MetadataState, TopicInfo } from '../metadata/state.js';
import { filterTagsOf, type SubscriptionInfo } from '../metadata/subscriptions/subscription-info.js';
import { Permit } from './permit.js';

export class Permits {
  constructor(
    readonly state: MetadataState,

    /** Of access control. While it is optional, everyone is checked but `anonymous`. */
    readonly stage: Stage,
  ) {}

  of(principal: Principal): Permit {
    const isEnforced = this.stage === 'optional' ? principal.id !== ANONYMOUS.id : isClosed(this.stage);

    return new Permit(this.state.access, principal, isEnforced);
  }

  ofCreator({ stored, description, topic }: SubscriptionInfo): Permit {
    return this.ofAgent({ id: stored.creatorId, name: description.creator }, topic);
  }

  /** Why a subscription delivers nothing from a topic. Without one, from its redriven dead letters. */
  whyBlocked(subscription: SubscriptionInfo, topic: string | undefined): string | undefined {
    const { settings } = subscription;
    const creator = this.ofCreator(subscription);
    const reason =
      (topic === undefined ? undefined : creator.whyNotRead(topic, filterTagsOf(settings))) ??
      (settings.toTopic === '' ? undefined : creator.whyNot('publish', settings.toTopic));

    return reason && `The subscription delivers as its creator, unless another takes it over. ${reason}`;
  }

  /** Why a redriven letter may not go out. Its topic and tags need not be those that the subscription has now. */
  whyLetterBlocked(subscription: SubscriptionInfo, topic: string, record: Uint8Array): string | undefined {
    return this.ofCreator(subscription).whyNotReadRecord(topic, record);
  }

  /** Why a topic's events do not go to its log topic. */
  whyNotLogged({ name, stored, settings }: TopicInfo): string | undefined {
    const id = stored.loggerId;
    const logger = this.ofAgent(
      { id, name: this.state.access.principalsById.get(id)?.name ?? `#${id}` },
      name,
    );

    return whyNotTrace(logger, name) ?? logger.whyNotWrite(settings.logTopic, []);
  }

  /**
   * Why a caller may not look at a subscription, or be a member. An application's are its own, so that no other can
   * acknowledge its messages away. A pull subscription that a person made is for any subscriber.
   */
  whyNotUse(permit: Permit, subscription: SubscriptionInfo): string | undefined {
    const { topic, name, stored, description, settings } = subscription;
    const isPushed = settings.url + settings.toTopic + settings.mail !== '';
    const isPersons =
      stored.creatorId === ANONYMOUS.id || isUser(this.state.access.principalsById.get(stored.creatorId));
    const isPrivate = isPushed || !isPersons;

    if (permit.rightsOn(topic).manage) {
      return undefined;
    }

    if (isPrivate && stored.creatorId !== permit.principal.id) {
      return `Subscription ${quote(name)} belongs to ${quote(description.creator)}. ${permit.whyNot('manage', topic)}`;
    }

    return permit.whyNot('subscribe', topic);
  }

  /** What was set up without credentials goes on as the application that owns the topic, once they are required. */
  private ofAgent(agent: Principal, topic: string): Permit {
    const { access, topicsByName } = this.state;
    const owner = access.principalsByName.get(topicsByName.get(topic)?.application ?? '');

    return this.of(agent.id === ANONYMOUS.id && isClosed(this.stage) ? (owner ?? agent) : agent);
  }
}

/** A trace shows keys, and finds messages whatever their tags. */
export function whyNotTrace(permit: Permit, topic: string): string | undefined {
  return permit.rightsOn(topic).manage ? undefined : permit.whyNotRead(topic, []);
}
