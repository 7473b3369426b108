// This node's share of the audit log, the charts' figures and the trace events.

import { present } from '../../base/assert.js';
import type { NodeId } from '../../base/ids.js';
import type { CallHandlers } from '../../peer/calls.js';
import type { Audit } from '../audit/audit.js';
import type { Subject } from '../monitor/figures.js';
import type { Recorder } from '../monitor/recorder.js';
import { findEvents } from '../trace/event-search.js';
import type { Tracer } from '../trace/tracer.js';

export function historyPeerHandlers(
  nodeId: NodeId,
  audit: Audit,
  recorder: Recorder,
  tracer: Tracer,
): Pick<CallHandlers, 'keepAudit' | 'findAuditEntries' | 'findFigures' | 'findEvents'> {
  return {
    async keepAudit({ entry }) {
      await audit.keep(present(entry, 'there is an entry to keep'));

      return {};
    },

    findAuditEntries: async ({ query }, signal) => ({
      entries: await audit.find(present(query, 'a search has its query'), signal),
    }),

    findFigures: async ({ subject, startTimeMs, ...steps }) => ({
      steps: await recorder.find(subject as Subject, { ...steps, startTimeMs: Number(startTimeMs) }),
    }),

    findEvents: (request, signal) => findEvents(nodeId, tracer, request, signal),
  };
}
