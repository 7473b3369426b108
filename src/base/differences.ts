// Compares the settings that were asked for with those of a topic or a subscription that was there already.

/** The order of a list of names is of no account. That of a list of delays is. */
function comparable(value: unknown): string {
  const isNames = Array.isArray(value) && value.every((item) => typeof item === 'string');

  return JSON.stringify(isNames ? [...new Set(value)].sort() : value);
}

/** The names of the wanted settings that have another value. One that is undefined was not asked for. */
export function differencesOf<Settings extends object>(
  wanted: { readonly [Name in keyof Settings]?: unknown },
  actual: Settings,
): string[] {
  return Object.entries(wanted)
    .filter(([, value]) => value !== undefined)
    .filter(([name, value]) => comparable(value) !== comparable(actual[name as keyof Settings]))
    .map(([name]) => name);
}
