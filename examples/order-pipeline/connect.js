// Connects as one application, by the same three variables that the CLI reads.

import { readFile } from 'node:fs/promises';
import { connect } from 'towpath';

export async function connectWith({ TOWPATH_SERVER, TOWPATH_TOKEN, TOWPATH_TLS_CA }) {
  return connect({
    servers: TOWPATH_SERVER.split(','),
    token: TOWPATH_TOKEN,
    tls: { ca: await readFile(TOWPATH_TLS_CA) },
  });
}
