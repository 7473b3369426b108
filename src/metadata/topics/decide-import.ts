// Decides the beginning and the end of a topic's import. A topic that exists already is adopted in two steps, since
// only its partitions know whether it is empty, and can say so for good only once they are closed:
//
//   1. It is marked as being checked, which closes it.
//   2. With what was found at that very revision, it either takes the source's settings and its records, or loses the mark.

import { create, equals } from '@bufbuild/protobuf';
import { assert, present } from '../../base/assert.js';
import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { notImporting } from '../../base/import-errors.js';
import { checkTopicName } from '../../base/topic-name.js';
import type { ImportBeginning } from '../../gen/towpath/internal/v1/peer_pb.js';
import {
  CreateTopicRequestSchema,
  ImportState,
  type SourceMasking,
  type TopicImport,
  TopicImportSchema,
  TopicSettingsSchema,
  UpdateTopicRequestSchema,
} from '../../gen/towpath/v1/admin_pb.js';
import type { BeginImportRequest, FinishImportRequest } from '../../gen/towpath/v1/import_pb.js';
import { invalidSetting } from '../../settings/invalid-setting.js';
import { defaultSettings, TOPIC_SETTINGS, type TopicSettings } from '../../settings/topic.js';
import type { Decision, DecisionContext } from '../decision.js';
import { requireFeatureLevel } from '../feature-level.js';
import type { TopicInfo } from '../state.js';
import { checkList } from './decide-subtree.js';
import { decideCreateTopic, decideUpdateTopic } from './decide-topic.js';
import { type FieldList, joinFields, NO_FIELDS } from './inheritance.js';

const MAX_ID_LENGTH = 128;

type Changes = Partial<TopicSettings>;

export function importOf(topic: TopicInfo | undefined): TopicImport | undefined {
  return topic?.stored.topic?.import;
}

export function cannotImport(name: string, cause: string): TowpathError {
  return new TowpathError(
    'TOPIC_EXISTS',
    `Topic ${quote(name)} cannot be imported: ${cause}. Leave it out, or delete it here with "towpath topic delete".`,
  );
}

export function decideBeginImport(context: DecisionContext, beginning: ImportBeginning): Decision {
  const { state, wallMs } = context;
  const request = present(beginning.request, 'an import begins with a request');
  const name = checkTopicName(request.name);
  const topic = state.topicsByName.get(name);
  const mark = importOf(topic);
  const given = settingsOf(context, request);
  const { partitions = 1 } = given;
  const { sourceClusterId, sourceTopicId, masking } = request;
  const markAs = (step: ImportState): TopicImport =>
    create(TopicImportSchema, {
      sourceClusterId,
      sourceTopicId,
      masking,
      state: step,
      startTimeMs: BigInt(wallMs),
    });

  requireFeatureLevel(context, FeatureLevel.two, 'An import');
  checkSource(state.clusterId, name, request, mark);

  // What would stop a take-over is refused now, while the source is there to be changed.
  if (masking !== undefined && mark?.state !== ImportState.FINISHED) {
    const list = withMasking(context, name, masking);

    TOPIC_SETTINGS.check(list);
    checkList(context, name, list);
  }

  if (topic === undefined) {
    const settings = TOPIC_SETTINGS.toWire(retained(request, TOPIC_SETTINGS.defaults, given));
    const creation = decideCreateTopic(context, create(CreateTopicRequestSchema, { name, settings }));

    return marked(creation, markAs(ImportState.RUNNING));
  }

  if (mark === undefined && topic.settings.partitions > partitions) {
    throw cannotImport(
      name,
      `it has ${topic.settings.partitions} partitions here, and ${partitions} at the source`,
    );
  }

  if (mark === undefined) {
    return changed(context, topic, {}, markAs(ImportState.CHECKING));
  }

  if (mark.state === ImportState.CHECKING && beginning.checkedRevision === topic.revision) {
    const changes = retained(request, topic.settings, adopted(context, topic, given));

    return beginning.isUsed
      ? changed(context, topic, {}, undefined)
      : changed(context, topic, changes, markAs(ImportState.RUNNING));
  }

  const changes = retained(
    request,
    topic.settings,
    partitions > topic.settings.partitions ? { partitions } : {},
  );

  const renewed = { ...mark, masking };
  const isNews = Object.keys(changes).length > 0 || !equals(TopicImportSchema, mark, renewed);

  return mark.state === ImportState.RUNNING && isNews
    ? changed(context, topic, changes, renewed)
    : { subjectId: topic.id };
}

export function decideFinishImport(context: DecisionContext, { name }: FinishImportRequest): Decision {
  const topic = context.state.existingTopic(name);
  const mark = importOf(topic);

  switch (mark?.state) {
    case undefined:
      throw notImporting(topic.name);
    case ImportState.RUNNING:
      return changed(context, topic, mark.masking ? withMasking(context, topic.name, mark.masking) : {}, {
        ...mark,
        masking: undefined,
        state: ImportState.FINISHED,
      });
    case ImportState.CHECKING:
      return changed(context, topic, {}, undefined);
    default:
      return { subjectId: topic.id };
  }
}

function checkSource(
  clusterId: string,
  name: string,
  { sourceClusterId, sourceTopicId }: BeginImportRequest,
  mark: TopicImport | undefined,
): void {
  if (sourceClusterId === '' || Math.max(sourceClusterId.length, sourceTopicId.length) > MAX_ID_LENGTH) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `An import needs the id of its source cluster, and an id can have at most ${MAX_ID_LENGTH} characters.`,
    );
  }

  if (sourceClusterId === clusterId) {
    throw new TowpathError('INVALID_ARGUMENT', 'The source is this very cluster. Check --from and --server.');
  }

  if (mark !== undefined && mark.sourceClusterId !== sourceClusterId) {
    throw cannotImport(name, `it comes from another cluster, ${quote(mark.sourceClusterId)}`);
  }

  if (mark?.sourceTopicId && sourceTopicId && mark.sourceTopicId !== sourceTopicId) {
    throw cannotImport(name, 'the source has deleted it and made it again since its import began');
  }
}

function settingsOf({ state }: DecisionContext, request: BeginImportRequest): Changes {
  const given = TOPIC_SETTINGS.fromWire(request.settings);

  TOPIC_SETTINGS.check(given);

  if ((given.logTopic ?? given.sensitiveFields ?? given.exemptSubtopics) !== undefined) {
    throw invalidSetting(
      'The settings of an import have no log topic and no masking. Create the topic with those first.',
    );
  }

  return given.replicas ? { ...given, replicas: Math.min(given.replicas, state.activeNodes.length) } : given;
}

/** What someone has chosen for the topic here stays, and so do its replicas. */
function adopted({ state }: DecisionContext, { settings }: TopicInfo, given: Changes): Changes {
  const defaults = defaultSettings(state.activeNodes.length);
  const isOpen = (name: keyof TopicSettings): boolean =>
    name === 'partitions' || (name !== 'replicas' && settings[name] === defaults[name]);

  return Object.fromEntries(Object.entries(given).filter(([name]) => isOpen(name as keyof TopicSettings)));
}

/** The topic's list with the source's, and with each field that it inherits there and would not here. */
function withMasking({ state }: DecisionContext, name: string, masking: SourceMasking): FieldList {
  const own = state.listOn(name) ?? NO_FIELDS;
  const inherited = joinFields([], state.inheritedBy(name));
  const copied = masking.inheritedFields.filter((field) => !inherited.includes(field));

  // An exemption holds for the whole list, and must not unmask a field that the source would mask, or that was chosen here.
  const isSourcesAlone = own.sensitiveFields.length + copied.length === 0;

  return {
    sensitiveFields: [...new Set([...own.sensitiveFields, ...masking.sensitiveFields, ...copied])],
    exemptSubtopics: (isSourcesAlone ? masking : own).exemptSubtopics,
  };
}

/** The changes, with the request's least retention if they would leave a shorter one. */
function retained({ minRetentionMs }: BeginImportRequest, current: TopicSettings, changes: Changes): Changes {
  const { retentionMs = 0 } = TOPIC_SETTINGS.fromWire(
    create(TopicSettingsSchema, { retentionMs: minRetentionMs }),
  );

  return retentionMs > (changes.retentionMs ?? current.retentionMs) ? { ...changes, retentionMs } : changes;
}

function changed(
  context: DecisionContext,
  { name }: TopicInfo,
  changes: Changes,
  mark: TopicImport | undefined,
): Decision {
  const request = create(UpdateTopicRequestSchema, { name, settings: TOPIC_SETTINGS.toWire(changes) });

  return marked(decideUpdateTopic(context, request), mark);
}

function marked({ change, ...decision }: Decision, mark: TopicImport | undefined): Decision {
  assert(change?.case === 'putTopic', 'a topic that is made or changed is put');

  const topic = { ...present(change.value.topic, 'a stored topic has its description'), import: mark };

  return { ...decision, change: { case: 'putTopic', value: { ...change.value, topic } } };
}
