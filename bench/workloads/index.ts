// All the workloads, in the order in which they are run and reported.

import type { Workload } from '../workload.js';
import { COMPACTION_WORKLOADS } from './compaction.js';
import { COST_WORKLOADS } from './cost.js';
import { createWorkload } from './create.js';
import { failoverWorkload } from './failover.js';
import { idleWorkload } from './idle.js';
import { importWorkload } from './import.js';
import { latencyWorkload } from './latency.js';
import { memoryWorkload } from './memory.js';
import { pushWorkload } from './push.js';
import { QUOTA_WORKLOADS } from './quotas.js';
import { READ_WORKLOADS } from './read.js';
import { readGroupWorkload } from './read-group.js';
import { SCHEDULED_WORKLOADS } from './scheduled.js';
import { STEADY_WORKLOADS } from './steady.js';
import { storedSizeWorkload } from './stored-size.js';
import { thinClientsWorkload } from './thin-clients.js';
import { TRANSACTION_WORKLOADS } from './transactions.js';
import { WRITE_WORKLOADS } from './write.js';

export const WORKLOADS: readonly Workload[] = [
  ...WRITE_WORKLOADS,
  thinClientsWorkload,
  ...STEADY_WORKLOADS,
  createWorkload,
  latencyWorkload,
  ...READ_WORKLOADS,
  readGroupWorkload,
  failoverWorkload,
  idleWorkload,
  storedSizeWorkload,
  memoryWorkload,
  pushWorkload,
  ...COST_WORKLOADS,
  ...COMPACTION_WORKLOADS,
  ...TRANSACTION_WORKLOADS,
  ...SCHEDULED_WORKLOADS,
  ...QUOTA_WORKLOADS,
  importWorkload,
];
