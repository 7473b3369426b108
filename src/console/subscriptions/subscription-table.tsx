// The subscriptions of a topic and its descendants. It is the whole of a tab in the topic's details.

import type { VNode } from 'preact';
import { Card } from '../ui/page.js';

export function SubscriptionTable({ topic }: { topic: string }): VNode {
  return <Card title="Subscriptions" description={`Of ${topic} and the topics below it.`} />;
}
