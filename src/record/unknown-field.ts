// Finds a field that a record to be sent must not have. Passing over one would drop what the caller meant to send.

/** Where a message was, and how it became a dead letter. A copy gets a place of its own, and starts afresh. */
const HISTORY_FIELDS: ReadonlySet<string> = new Set([
  'id',
  'topic',
  'partition',
  'offset',
  'appendTime',
  'origin',
  'attempt',
  'attempts',
  'lastError',
  'deadTime',
]);

/** Only a message that was read may tell its history. In any other record, `partition` is meant as an order. */
function isHistory(name: string, record: object): boolean {
  if ('offset' in record && 'appendTime' in record) {
    return HISTORY_FIELDS.has(name);
  }

  // These are left in `rest` by `const { topic, partition, offset, appendTime, ...rest } = message`.
  return (
    (name === 'id' || name === 'origin') && 'timestamp' in record && 'headers' in record && 'tags' in record
  );
}

export function unknownFieldOf(record: object, contentFields: ReadonlySet<string>): string | undefined {
  for (const name in record) {
    // The usual two are compared first, since a lookup for each costs a twentieth of a bulk send.
    const isKnown = name === 'value' || name === 'key' || contentFields.has(name) || isHistory(name, record);

    if (!isKnown) {
      return name;
    }
  }

  return undefined;
}
