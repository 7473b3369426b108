// How the audit log shows a request: as JSON, without its secrets.

import { create, toJson } from '@bufbuild/protobuf';
import { messageOf } from '../../base/error.js';
import { type MethodName, methods } from '../../protocol/methods.js';

/** A catalog holds secrets. The rest says nothing to a reader. */
const OMITTED_FIELDS = ['requestId', 'catalog', 'earlierCatalog', 'extents'];

function withoutSecrets(field: string, value: unknown): unknown {
  if (field === 'url' && typeof value === 'string') {
    // A token may be anywhere after the host.
    return URL.parse(value)?.origin ?? '';
  }

  // Only headers and records have a field called `value`.
  return field === 'password' || field === 'value' ? '***' : value;
}

export function auditDetailOf(name: MethodName, request: object): string {
  const { schema } = methods[name].request;

  // They go before the request becomes JSON, since a catalog can take megabytes.
  const shown = Object.entries(request).filter(
    ([field]) => field !== '$typeName' && !OMITTED_FIELDS.includes(field),
  );

  try {
    return JSON.stringify(toJson(schema, create(schema, Object.fromEntries(shown))), withoutSecrets);
  } catch (error) {
    // A field mask with a path that no field has is the one thing that JSON cannot spell.
    return messageOf(error);
  }
}
