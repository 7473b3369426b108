// Puts the commands together, runs one, and turns its end into a message and an exit code.

import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { messageOf } from '../base/error.js';
import { addAppCommand } from './access/app.js';
import { addAuditCommand } from './access/audit.js';
import { addBackupCommand } from './backup/command.js';
import { addBenchCommand } from './bench/command.js';
import { addClusterCommand } from './cluster/cluster.js';
import { addConsumeCommand } from './consume/command.js';
import { addDefinitionsCommands } from './definitions/command.js';
import { addDevCommand } from './serve/dev.js';
import { addDlqCommand } from './subscription/dlq.js';
import { addGrantCommand } from './access/grant.js';
import { addGroupCommand } from './group/command.js';
import { addKafkaCommand } from './kafka/command.js';
import { addLogCommand } from './log/command.js';
import { addLoginCommands } from './connection/login.js';
import { addNodeCommand } from './cluster/node.js';
import { printNote, survivePipeErrors } from './terminal/output.js';
import { addPartitionCommand } from './cluster/partition.js';
import { addProduceCommand } from './produce/command.js';
import { addProfileCommand } from './connection/profile.js';
import { addQuotaCommand } from './access/quota.js';
import { addRoleCommand } from './access/role.js';
import { addScheduledCommand } from './scheduled/command.js';
import { addServeCommand } from './serve/serve.js';
import { addClientOptions } from './connection/session.js';
import { addSubCommand } from './subscription/command.js';
import { addTopicCommand } from './topic/command.js';
import { addTraceCommand } from './trace/command.js';
import { examples, pointErrorsToHelp, UsageError } from './terminal/usage.js';
import { addUserCommand } from './access/user.js';

const EXIT_FAILURE = 1;
const EXIT_USAGE = 2;

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('#package') as { version: string };
  const program = new Command('towpath')
    .description('A partitioned, replicated log broker.')
    .version(version, '-V, --version', 'print the version')
    .helpOption('-h, --help', 'show this help')
    .helpCommand('help [command]', 'show the help of a command')
    // Otherwise the `-self` in `produce -k -self` would be taken for the program's own `-s`.
    .enablePositionalOptions()
    .exitOverride()
    .addHelpText(
      'after',
      examples(
        'towpath serve',
        'towpath topic create orders',
        'echo paid | towpath produce orders -k o-17',
        'towpath consume orders -e',
      ),
    );

  const brokerCommands = [addServeCommand(program), addDevCommand(program)];

  addClusterCommand(program);
  addNodeCommand(program);
  addBackupCommand(program);
  addTopicCommand(program);
  addPartitionCommand(program);
  addProduceCommand(program);
  addConsumeCommand(program);
  addScheduledCommand(program);
  addTraceCommand(program);
  addSubCommand(program);
  addDlqCommand(program);
  addGroupCommand(program);
  addKafkaCommand(program);
  addAppCommand(program);
  addUserCommand(program);
  addRoleCommand(program);
  addGrantCommand(program);
  addQuotaCommand(program);
  addDefinitionsCommands(program);
  addAuditCommand(program);
  addLoginCommands(program);
  addProfileCommand(program);
  addBenchCommand(program);

  addClientOptions(program, [...brokerCommands, addLogCommand(program)]);
  pointErrorsToHelp(program);

  return program;
}

export async function main(argv: readonly string[]): Promise<void> {
  survivePipeErrors();

  try {
    await createProgram().parseAsync(argv);
  } catch (error) {
    // Commander has already spoken, and it ends --help and --version this way too.
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : EXIT_USAGE;

      return;
    }

    printNote(`error: ${messageOf(error)}`);
    process.exitCode = error instanceof UsageError ? EXIT_USAGE : EXIT_FAILURE;
  }
}
