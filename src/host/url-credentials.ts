// The user name and password that a URL may carry.

import { unescape } from 'node:querystring';

export interface Credentials {
  readonly user: string;
  readonly pass: string;
}

/** A percent sign that begins no escape stands for itself. */
export function credentialsOf({ username, password }: URL): Credentials | undefined {
  return username === '' && password === ''
    ? undefined
    : { user: unescape(username), pass: unescape(password) };
}
