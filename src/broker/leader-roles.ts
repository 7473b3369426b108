// What a node runs for a partition of `__groups` while it leads it, one for each term. Each starts when it is first needed.

import type { GroupId } from '../base/ids.js';
import type { MetadataState } from '../metadata/state.js';
import type { Replica } from '../partition/replica.js';
import type { Replicas } from './replicas/replicas.js';

interface Role {
  readonly isCurrent: boolean;
  close(): void;
}

export class LeaderRoles<T extends Role> {
  private readonly roles = new Map<GroupId, T>();

  constructor(
    private readonly state: MetadataState,
    private readonly replicas: Replicas,
    private readonly start: (replica: Replica, term: number) => T,
  ) {}

  /** Nothing unless this node leads the partition. During a restore, a part of its state may be still to come. */
  at(group: GroupId): T | undefined {
    const known = this.roles.get(group);
    const replica = this.replicas.get(group);
    const term = this.state.isRestoring ? undefined : replica?.group.decidingTerm;

    if (known?.isCurrent || replica === undefined || term === undefined) {
      return known?.isCurrent ? known : undefined;
    }

    const role = this.start(replica, term);
    const close = (): void => {
      role.close();

      if (this.roles.get(group) === role) {
        this.roles.delete(group);
      }
    };

    this.roles.set(group, role);
    replica.group.until(() => !role.isCurrent).then(close, close);

    return role;
  }
}
