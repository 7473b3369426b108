// The GetMetricHistory call: sums the nodes' figures into the points of a chart.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import { DAY_MS, HOUR_MS, SECOND_MS } from '../../base/units.js';
import { throwIfAborted } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import type { Figures } from '../../gen/towpath/internal/v1/history_pb.js';
import * as wire from '../../gen/towpath/v1/monitor_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { EveryNode } from '../every-node.js';
import { addFigures, noFigures, type Subject } from './figures.js';
import { TICK_MS } from './recorder.js';

const MAX_POINTS = 360;
const ASK_TIMEOUT_MS = 3 * SECOND_MS;

/** Time for every node to have taken the latest tick. */
const GRACE_MS = SECOND_MS;

export async function getMetricHistory(
  clock: Clock,
  metadata: Metadata,
  everyNode: EveryNode,
  request: wire.GetMetricHistoryRequest,
  signal: AbortSignal,
): Promise<wire.GetMetricHistoryResponse> {
  const durationMs = request.durationMs || HOUR_MS;

  if (durationMs > DAY_MS) {
    throw new TowpathError('INVALID_ARGUMENT', 'The history goes back 24 hours. Ask for less.');
  }

  const subject = await subjectOf(metadata, request, signal);
  const stepMs = Math.ceil(durationMs / MAX_POINTS / TICK_MS) * TICK_MS;
  const stepCount = Math.ceil(durationMs / stepMs);
  const startTimeMs = Math.floor((clock.wallMs() - GRACE_MS) / TICK_MS) * TICK_MS - stepCount * stepMs;
  const query = { subject, stepMs, stepCount, startTimeMs: BigInt(startTimeMs) };
  const { answers, missingNodes } = await everyNode.ask('findFigures', query, ASK_TIMEOUT_MS, signal);

  throwIfAborted(signal);

  const points = Array.from({ length: stepCount }, (_, step) => {
    const sum = noFigures();

    answers.forEach(({ steps }) => addFigures(sum, steps[step] ?? noFigures()));

    return pointOf(sum, startTimeMs + (step + 1) * stepMs, stepMs);
  });

  return create(wire.GetMetricHistoryResponseSchema, { points, stepMs, missingNodes });
}

async function subjectOf(
  metadata: Metadata,
  { topic, subscription: name }: wire.GetMetricHistoryRequest,
  signal: AbortSignal,
): Promise<Subject> {
  if (name !== '') {
    return `subscription-${(await metadata.subscription({ topic, name }, signal)).subscription.id}`;
  }

  return topic === '' ? 'node' : `topic-${(await metadata.topic(topic, signal)).topic.id}`;
}

function pointOf(sum: Figures, timeMs: number, stepMs: number): wire.MetricPoint {
  const seconds = stepMs / SECOND_MS;

  return create(wire.MetricPointSchema, {
    timeMs: BigInt(timeMs),
    messagesInPerSecond: sum.messagesIn / seconds,
    bytesInPerSecond: sum.bytesIn / seconds,
    messagesOutPerSecond: sum.messagesOut / seconds,
    bytesOutPerSecond: sum.bytesOut / seconds,
    lag: sum.lagArea / stepMs,
    lagMs: sum.lagMs,
    pushSuccessesPerSecond: sum.pushSuccesses / seconds,
    pushFailuresPerSecond: sum.pushFailures / seconds,
    pushDelayMs: sum.pushSuccesses > 0 ? sum.pushDelayMs / sum.pushSuccesses : undefined,
    deadLettersPerSecond: sum.deadLetters / seconds,
  });
}
