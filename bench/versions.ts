// The versions of this package and of the client libraries that are installed.

import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

/** With no name, Towpath's own. */
export function packageVersion(name?: string): string {
  const manifest = require(name === undefined ? '#package' : `${name}/package.json`) as { version: string };

  return manifest.version;
}
