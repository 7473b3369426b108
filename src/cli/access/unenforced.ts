// The warning for a permission that is set while nothing checks it.

import type { Client } from '../../client/index.js';
import { printWarning } from '../terminal/output.js';

/** For after a change, so it never fails. */
export async function warnIfUnenforced(client: Client): Promise<void> {
  const caller = await client.access.describeCaller().catch(() => undefined);

  if (caller?.credentialsOptional) {
    printWarning('Access control is still optional, so this holds only for calls with credentials.');
  } else if (caller?.accessControl === false) {
    printWarning(
      'Access control is off, so nothing enforces this yet. Start the nodes with --admin-password-file.',
    );
  }
}
