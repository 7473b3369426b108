// The URLs of the topics' views.

import './topics.css';
import { normalizeTopicName } from '../../base/topic-name.js';
import type { Route } from '../shell/router.js';
import { EditTopic, NewTopic } from './topic-form.js';
import { TopicList } from './topic-list.js';
import { TopicPage } from './topic-page.js';

export const topicRoutes: readonly Route[] = [
  { path: '/topics', render: () => <TopicList /> },

  // Not below /topics, where any word may be a topic's name.
  { path: '/new-topic', render: () => <NewTopic /> },
  { path: '/topics/:name/edit', render: (name) => <EditTopic key={name} name={normalizeTopicName(name)} /> },
  {
    path: '/topics/:name/:tab?',
    render: (name, tab) => <TopicPage key={name} name={normalizeTopicName(name)} tab={tab} />,
  },
];
