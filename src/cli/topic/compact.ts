// `towpath topic compact`, which may take minutes.

import type { Command } from 'commander';
import { quote, TowpathError } from '../../base/error.js';
import { DAY_MS, SECOND_MS } from '../../base/units.js';
import { timeoutOf, withSession } from '../connection/session.js';
import { withProgress } from '../terminal/output.js';
import { report } from '../terminal/report.js';
import { formatSpan } from '../terminal/time.js';
import { examples } from '../terminal/usage.js';

function compactTopic(spelling: string, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    // With the usual timeout, so that a cluster which cannot answer is not taken for one at work.
    const { name } = await client.admin.describeTopic(spelling);
    const startMs = performance.now();
    const elapsed = (): string => formatSpan((performance.now() - startMs) / SECOND_MS);

    try {
      await withProgress(
        () => `Compacting ${quote(name)} on every replica: ${elapsed()}`,
        () => client.admin.compactTopic(name, { timeoutMs: timeoutOf(command, DAY_MS) }),
      );
    } catch (error) {
      const { reason, message } = TowpathError.from(error);

      throw reason === 'TIMED_OUT'
        ? new TowpathError(
            reason,
            `${message}\nCompactions that have begun go on. Run this again to wait for them.`,
          )
        : error;
    }

    await report(json, { name, compacted: true }, `Compacted topic ${quote(name)} in ${elapsed()}.`);
  });
}

export function addCompactCommand(topic: Command): void {
  topic
    .command('compact')
    .summary('compact a topic now')
    .description(
      'Compact all that is committed, up to any open transaction, and return when every replica has. That can take minutes, ' +
        'and it also waits for a replica that is down: for up to a day, unless --timeout is given. ' +
        "The topic's cleanup must include compact.",
    )
    .argument('<name>')
    .addHelpText('after', examples('towpath topic compact users'))
    .action(compactTopic);
}
