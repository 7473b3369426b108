// Makes the JSON Schema of a definitions file from its sections.

import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { REFERENCE } from '../../src/cli/definitions/push-secrets.js';
import { eachSection, type Field, type Section } from '../../src/cli/definitions/sections.js';
import { capitalize } from '../../src/settings/table.js';
import { ROOT } from '../e2e/outside-programs.js';

export const SCHEMA_FILE = join(ROOT, 'docs/definitions.schema.json');

function typeOf({ name, control, choices, placeholder, range }: Field): object {
  if (name === 'url') {
    return { type: 'string', pattern: `${REFERENCE.source}|^https?://[^/?#@]+/?$` };
  }

  if (placeholder === 'count') {
    const count = { type: 'integer', minimum: 0 };

    return range.includes('unlimited') ? { anyOf: [count, { const: 'unlimited' }] } : count;
  }

  switch (control) {
    case 'toggle':
      return { type: 'boolean' };
    case 'choice':
      return { enum: choices };
    case 'list':
      return { anyOf: [{ type: 'array', items: { type: 'string' } }, { type: 'string' }] };
    default:
      return placeholder === 'size'
        ? { anyOf: [{ type: 'string' }, { type: 'integer' }] }
        : { type: 'string' };
  }
}

function propertyOf(field: Field): object {
  const { help, range, defaultNote = field.default } = field;
  const usual = String((defaultNote ?? '') as string);

  return {
    description: `${capitalize(help)}${range ? `: ${range}` : ''}.${usual && ` Default: ${usual}.`}`,
    ...typeOf(field),
  };
}

function listOf({ names, oneOf, settings }: Section): object {
  return {
    type: 'array',
    items: {
      type: 'object',
      properties: Object.fromEntries([...names, ...settings].map((field) => [field.key, propertyOf(field)])),
      required: names.filter((field) => !oneOf?.includes(field)).map(({ key }) => key),
      oneOf: oneOf?.map(({ key }) => ({ required: [key] })),
      additionalProperties: false,
    },
  };
}

export async function definitionsSchema(): Promise<string> {
  const schema = {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'Towpath definitions',
    type: 'object',
    properties: { $schema: { type: 'string' }, ...eachSection(listOf) },
    additionalProperties: false,
  };

  return format(JSON.stringify(schema), { ...(await resolveConfig(SCHEMA_FILE)), parser: 'json' });
}
