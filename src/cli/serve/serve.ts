// `towpath serve`: runs one node.

import { type Command, Option } from 'commander';
import { TowpathError } from '../../base/error.js';
import type { ConfigSources } from '../../server/config/config.js';
import {
  flagOf,
  type Setting,
  SETTING_NAMES,
  type SettingName,
  SETTINGS,
  variableOf,
} from '../../server/config/settings.js';
import { interruptSignal } from '../terminal/interrupt.js';
import { refuseServerOption } from '../connection/session.js';
import { examples, UsageError } from '../terminal/usage.js';

type ServeOptions = ConfigSources['flags'] & { readonly config?: string };

const SOURCES_HELP = `
Each setting is a flag, a variable and a key of the YAML file, in that order of
precedence. The key is the flag's name, as in "data-dir: /var/lib/towpath".`;

/** Commander is told of no default and no variable, so that only what was typed counts as a flag. */
function optionFor(name: SettingName): Option {
  const { placeholder, help, default: fallback, isRepeatable }: Setting = SETTINGS[name];
  const flags = placeholder === undefined ? flagOf(name) : `${flagOf(name)} <${placeholder}>`;
  const defaultNote = placeholder === undefined || fallback === undefined ? '' : `default: ${fallback}, `;
  const option = new Option(flags, `${help} (${defaultNote}env: ${variableOf(name)})`);

  return isRepeatable
    ? option.argParser((value, earlier?: string) => (earlier === undefined ? value : `${earlier},${value}`))
    : option;
}

async function serve({ config: file, ...flags }: ServeOptions, command: Command): Promise<void> {
  refuseServerOption(command, '--listen');

  // First, since loading the server takes long enough for a signal to come meanwhile.
  const stop = interruptSignal();

  // Log rotation and service managers send SIGHUP to mean "reload", so it never ends a node.
  process.on('SIGHUP', () => {});

  const { loadConfig } = await import('../../server/config/config.js');
  const typed = Object.entries(flags).filter(([name]) => command.getOptionValueSource(name) === 'cli');
  const sources = {
    flags: Object.fromEntries(typed),
    variables: process.env,
    file: file ?? (process.env.TOWPATH_CONFIG || undefined),
  };
  const config = await loadConfig(sources).catch((error: unknown) => {
    throw error instanceof TowpathError ? new UsageError(error.message) : error;
  });
  const { runNode } = await import('./run-node.js');

  await runNode(config, stop);
}

export function addServeCommand(program: Command): Command {
  const command = program
    .command('serve')
    .summary('run a node')
    .description('Run a node until SIGTERM or SIGINT. With no flags, it is a cluster of one.')
    .option('--config <file>', 'a YAML file of settings (env: TOWPATH_CONFIG)');

  for (const name of SETTING_NAMES) {
    command.addOption(optionFor(name));
  }

  return command
    .addHelpText('after', SOURCES_HELP)
    .addHelpText(
      'after',
      examples(
        'towpath serve',
        'towpath serve --config towpath.yaml',
        'towpath serve --node-id 2 --data-dir node-2 --listen 127.0.0.1:7410 \\',
        '  --http-listen 127.0.0.1:7411 \\',
        '  --cluster 1=127.0.0.1:7402,2=127.0.0.1:7412,3=127.0.0.1:7422',
        'towpath serve --node-id 4 --data-dir node-4 --listen 127.0.0.1:7430 \\',
        '  --http-listen 127.0.0.1:7431 --peer-listen 127.0.0.1:7432 --join 127.0.0.1:7402',
      ),
    )
    .action(serve);
}
