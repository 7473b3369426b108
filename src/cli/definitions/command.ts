// `towpath export` and `towpath apply`. Their work is loaded only when they run, since it takes the broker's own checks.

import type { Command } from 'commander';
import { withSession } from '../connection/session.js';
import { YES_OPTION } from '../terminal/confirm.js';
import { examples } from '../terminal/usage.js';

export function addDefinitionsCommands(program: Command): void {
  program
    .command('export')
    .summary("print the cluster's definitions as YAML")
    .description(
      'Print the applications, roles, topics, durable subscriptions, grants and quotas as YAML for "towpath apply": ' +
        'sorted, and with no defaults, ids, times or secrets.',
    )
    .addHelpText('after', examples('towpath export > towpath.yaml'))
    .action(async (_options: object, command: Command) =>
      withSession(command, (await import('./export.js')).exportDefinitions),
    );

  program
    .command('apply')
    .summary('make the cluster as a file of definitions says')
    .description(
      'Make the cluster as a file of definitions says. A setting that the file leaves out means its default. The whole ' +
        'file is checked first, and a change that deletes, drops messages or stops masking is asked about.',
    )
    .argument('<file>', 'YAML or JSON, as "towpath export" prints it, or - for stdin')
    .option('--dry-run', 'show the difference, and change nothing')
    .option('--prune', 'also delete what is not in the file')
    .option(...YES_OPTION)
    .addHelpText(
      'after',
      examples('towpath apply towpath.yaml --dry-run', 'towpath apply towpath.yaml --prune --yes'),
    )
    .action(async (path: string, options: object, command: Command) =>
      (await import('./apply.js')).applyDefinitions(path, options, command),
    );
}
