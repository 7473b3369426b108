// The sign-in page. It stands in for whatever view the URL names, which then follows.

import type { VNode } from 'preact';
import { TowpathError } from '../../base/error.js';
import { post, session } from '../data/api.js';
import { Store, useStore } from '../data/store.js';
import { Button } from '../ui/button.js';
import { TextField } from '../ui/fields.js';
import { FieldError, Form, required, SubmitButton, useForm } from '../ui/form.js';
import { Notice, useTitle } from '../ui/page.js';
import { Brand } from './frame.js';

const TIMEOUT_MS = 10_000;

/** Whether credentials were optional when the console last heard. */
export const maySkipSignIn = new Store(false);

async function signIn({ name, password }: { name: string; password: string }): Promise<void> {
  try {
    await post('/console/sign-in', '', { token: `${name.trim()}:${password}`, timeoutMs: TIMEOUT_MS });
    session.set('open');
  } catch (error) {
    throw TowpathError.from(error).reason === 'UNAUTHENTICATED'
      ? new FieldError('password', 'The name or the password is wrong.')
      : error;
  }
}

export function SignIn({ hasEnded }: { hasEnded: boolean }): VNode {
  const form = useForm(
    { name: '', password: '' },
    { check: { name: required, password: required }, submit: signIn },
  );
  const maySkip = useStore(maySkipSignIn);

  useTitle('Sign in');

  return (
    <main class="gate">
      <Brand />
      <div class="card sign-in">
        <h1>Sign in</h1>
        {hasEnded && <Notice>Your session has ended. Sign in to go on where you were.</Notice>}
        <Form form={form}>
          <TextField {...form.field('name')} label="User name" autocomplete="username" autofocus />
          <TextField
            {...form.field('password')}
            label="Password"
            type="password"
            autocomplete="current-password"
          />
          <SubmitButton form={form}>Sign in</SubmitButton>
          {maySkip && <Button onClick={() => session.set('unknown')}>Go on without signing in</Button>}
        </Form>
      </div>
      <p class="muted">
        The password of <code>admin</code> is in the node's <code>--admin-password-file</code>.
      </p>
    </main>
  );
}
