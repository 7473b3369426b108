// This node's account of each application, and whose account a caller or a topic is on.

import type { Clock } from '../env/clock.js';
import {
  ANONYMOUS,
  type ApplicationInfo,
  DEFAULT_APPLICATION,
  isApplication,
  type Principal,
} from '../metadata/access/access-state.js';
import { limitsOf, tenantOf } from '../metadata/access/quota.js';
import type { MetadataState, TopicInfo } from '../metadata/state.js';
import { Account } from './account.js';

export class Accounts {
  /** By the application's id. One is opened when it is first needed. */
  readonly byId = new Map<number, Account>();

  /** For people, and for the broker's own topics. */
  private readonly unlimited: Account;

  constructor(
    private readonly clock: Clock,
    private readonly state: MetadataState,
  ) {
    this.unlimited = new Account(clock, '');
    state.access.onPrincipalsChange(() => this.follow());
  }

  /** Whoever calls without credentials counts as the application `default`. */
  of({ id }: Pick<Principal, 'id'>): Account {
    const { principalsById, principalsByName } = this.state.access;
    const principal =
      id === ANONYMOUS.id ? principalsByName.get(DEFAULT_APPLICATION) : principalsById.get(id);

    return this.ofApplication(isApplication(principal) ? principal : undefined);
  }

  ofTopic({ stored }: TopicInfo): Account {
    return this.ofApplication(tenantOf(this.state.access, stored));
  }

  private ofApplication(application: ApplicationInfo | undefined): Account {
    return application === undefined
      ? this.unlimited
      : (this.byId.get(application.id) ?? this.open(application));
  }

  private open(application: ApplicationInfo): Account {
    const account = new Account(this.clock, application.name);

    account.limits = limitsOf(this.state.access, application);
    this.byId.set(application.id, account);

    return account;
  }

  private follow(): void {
    const { access } = this.state;

    for (const [id, account] of this.byId) {
      const application = access.principalsById.get(id);

      if (application?.name === account.name) {
        account.limits = limitsOf(access, application);
      } else {
        this.byId.delete(id);
      }
    }
  }
}
