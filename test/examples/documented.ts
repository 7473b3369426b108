// The commands of examples/README.md.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { outputOf, ROOT } from '../e2e/outside-programs.js';

/** The shell block under a heading of the README, as it stands. */
export function documented(heading) {
  const readme = readFileSync(join(ROOT, 'examples', 'README.md'), 'utf8');

  return new RegExp(`^## ${heading}$.*?^\`\`\`sh$(.*?)^\`\`\`$`, 'ms').exec(readme)[1].trim();
}

export function runDocumented(heading, address, cwd = ROOT) {
  return outputOf('bash', ['-e', '-c', documented(heading)], { cwd, variables: { TOWPATH_SERVER: address } });
}
