// `towpath export`: a cluster's definitions as a file.

import { Document, visit } from 'yaml';
import { someOf } from '../../base/error.js';
import type { Values } from '../../offline/catalog.js';
import type { Session } from '../connection/session.js';
import { nameInFull } from '../subscription/name.js';
import { printJson, printWarning, writeOutput } from '../terminal/output.js';
import { defaultsOf, differing, isImplied, ownFieldsOf, type Surroundings } from './defaults.js';
import { headersOf, isSecret, referenceFor } from './push-secrets.js';
import { eachSection, type Field, type Section, SECTIONS, spelled } from './sections.js';
import { type Survey, surveyCluster } from './survey.js';
import { CURLY_QUOTED } from './yaml-file.js';

/** A variable takes the place of each secret. */
function writtenValue(field: Field, values: Values): unknown {
  if (field.name === 'headers') {
    return headersOf(values).map(({ name }) => `${name}=${referenceFor(values, name)}`);
  }

  return field.name === 'url' && isSecret(values.url as string)
    ? referenceFor(values)
    : spelled(field, values[field.name]);
}

function written(section: Section, held: Values, surroundings: Surroundings): object {
  const values: Values = section.name === 'topics' ? { ...held, sensitiveFields: ownFieldsOf(held) } : held;
  const fields = [
    ...section.names.filter(({ name }) => values[name]),
    ...differing(section.settings, values, defaultsOf(section, values, values, surroundings)),
  ];

  return Object.fromEntries(fields.map((field) => [field.key, writtenValue(field, values)]));
}

function documentOf({ definitions, nodeCount }: Survey): object {
  const ownEntries = (section: Section): [string, Values][] =>
    [...definitions[section.name]]
      .filter(([, values]) => !isImplied(section, values, definitions))
      .sort(([left], [right]) => (left < right ? -1 : 1));
  const surroundings = {
    nodeCount,
    topics: definitions.topics,
    grants: new Map(ownEntries(SECTIONS.grants)),
  };

  return eachSection((section) =>
    ownEntries(section).map(([, values]) => written(section, values, surroundings)),
  );
}

export function formatYaml(contents: object): string {
  // Readers of YAML 1.1 take `no` for false.
  const document = new Document(contents, { compat: 'yaml-1.1', aliasDuplicateObjects: false });

  visit(document, {
    Scalar(_, node) {
      if (
        typeof node.value === 'string' &&
        (CURLY_QUOTED.test(node.value) || /[\p{C}\p{Zl}\p{Zp}]/u.test(node.value))
      ) {
        node.type = 'QUOTE_DOUBLE';
      }
    },
  });

  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
}

export async function exportDefinitions({ client, json }: Session): Promise<void> {
  const survey = await surveyCluster(client);
  const document = documentOf(survey);
  const expiring = survey.subscriptions
    .filter(({ durable, expireTime }) => durable && expireTime !== null)
    .map(({ topic, name }) => nameInFull(topic, name));

  await (json ? printJson(document) : writeOutput(formatYaml(document)));

  if (!survey.caller.admin) {
    printWarning('You are no admin, so this has only what you may see.');
  }

  if (expiring.length > 0) {
    printWarning(
      `The file has no expiry times, so on another cluster these would never expire: ${someOf(expiring)}.`,
    );
  }
}
