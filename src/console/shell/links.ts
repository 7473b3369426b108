// The URLs by which one part of the console points to another.

import { hrefOf } from './router.js';

export const links = {
  topic: (name: string, tab?: string): string => hrefOf(tab ? ['topics', name, tab] : ['topics', name]),
  newTopic: (parent?: string): string => hrefOf(['new-topic'], { parent }),
  trace: (topic: string, id: string): string => hrefOf(['topics', topic, 'trace'], { id }),
  subscription: (topic: string, name: string): string => hrefOf(['subscriptions', topic, name]),
  newSubscription: (topic?: string): string => hrefOf(['subscriptions', 'new'], { topic }),
};
