// The URLs by which one part of the console points to another.

import { hrefOf } from './router.js';

export const links = {
  topic: (name: string, tab?: string): string => hrefOf(tab ? ['topics', name, tab] : ['topics', name]),
  newTopic: (parent?: string): string => hrefOf(['new-topic'], { parent }),
  trace: (topic: string, id: string): string => hrefOf(['topics', topic, 'trace'], { id }),
  subscription: (topic: string, name: string, tab?: string): string =>
    hrefOf(['subscriptions', topic, name, ...(tab ? [tab] : [])]),
  newSubscription: (topic?: string): string => hrefOf(['subscriptions', 'new'], { topic }),

  // In the query, because a browser takes `.` and `..` out of a path however they are encoded.
  group: (name: string): string => hrefOf(['groups', 'show'], { name }),
  message: (topic: string, partition: number, offset: bigint): string =>
    hrefOf(['topics', topic, 'messages'], { partition: String(partition), offset: String(offset) }),
  application: (name: string): string => hrefOf(['applications', name]),
  user: (name: string): string => hrefOf(['users', name]),
  role: (name: string): string => hrefOf(['roles', name]),
  audit: (principal: string): string => hrefOf(['audit'], { principal }),
};
