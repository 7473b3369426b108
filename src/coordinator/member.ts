// One member of a consumer group, with the requests of its that wait, and its session.

import { create } from '@bufbuild/protobuf';
import { Deferred } from '../base/deferred.js';
import type { Clock, Timer } from '../env/clock.js';
import { type StoredMember, StoredMemberSchema } from '../gen/towpath/internal/v1/partition_pb.js';
import type { Join, JoinOutcome, Protocol, Refusal, Synced } from './protocol.js';

/** About what a member, or one of its protocols, takes in memory beside its bytes. */
const OVERHEAD_BYTES = 256;

type Profile = Omit<Join, 'memberId' | 'protocolType' | 'takesIdFirst'>;

export function weightOf({ clientId, instanceId = '', protocols }: Profile): number {
  return protocols.reduce(
    (total, { name, metadata }) => total + OVERHEAD_BYTES + name.length + metadata.length,
    OVERHEAD_BYTES + clientId.length + instanceId.length,
  );
}

/** A request that waits for the rest of the group. One that is made again takes the place of the first. */
class Wait<Outcome> {
  private outcome: Deferred<Outcome | Refusal> | undefined;

  constructor(private readonly onEnd: () => void) {}

  get isWaiting(): boolean {
    return this.outcome !== undefined;
  }

  begin(): Promise<Outcome | Refusal> {
    this.end('REBALANCE_IN_PROGRESS');
    this.outcome = new Deferred();

    return this.outcome.promise;
  }

  end(outcome: Outcome | Refusal): void {
    if (this.outcome !== undefined) {
      this.outcome.resolve(outcome);
      this.outcome = undefined;
      this.onEnd();
    }
  }
}

export class Member {
  readonly join = new Wait<JoinOutcome>(() => this.noteAlive());
  readonly sync = new Wait<Synced>(() => this.noteAlive());
  assignment: Uint8Array = new Uint8Array();

  /** In the current generation. */
  hasSynced = false;
  private timer: Timer | undefined;

  constructor(
    private readonly clock: Clock,
    readonly id: string,
    public profile: Profile,
    private readonly onSilent: (member: Member) => void,
  ) {
    this.noteAlive();
  }

  metadataFor(protocol: string): Uint8Array | undefined {
    return this.profile.protocols.find(({ name }) => name === protocol)?.metadata;
  }

  hasProtocols(protocols: readonly Protocol[]): boolean {
    const own = this.profile.protocols;

    return (
      own.length === protocols.length &&
      protocols.every(
        ({ name, metadata }, place) =>
          own[place]?.name === name && Buffer.compare(own[place].metadata, metadata) === 0,
      )
    );
  }

  /** Starts its session again. A member sends no heartbeats while it waits, so its session begins when a wait ends. */
  noteAlive(): void {
    this.timer?.cancel();
    this.timer = this.clock.after(this.profile.sessionTimeoutMs, () => {
      if (!this.join.isWaiting && !this.sync.isWaiting) {
        this.onSilent(this);
      }
    });
  }

  close(refusal: Refusal): void {
    this.join.end(refusal);
    this.sync.end(refusal);
    this.timer?.cancel();
  }

  toStored(): StoredMember {
    const { id, assignment, profile } = this;

    return create(StoredMemberSchema, {
      id,
      assignment,
      instanceId: profile.instanceId,
      clientId: profile.clientId,
      clientHost: profile.clientHost,
      sessionTimeoutMs: profile.sessionTimeoutMs,
      rebalanceTimeoutMs: profile.rebalanceTimeoutMs,
      protocols: [...profile.protocols],
    });
  }
}

/** Each member votes for its favourite of those that all know. */
export function chooseProtocol(members: readonly Member[]): string {
  const shared = (members[0]?.profile.protocols ?? [])
    .map(({ name }) => name)
    .filter((name) => members.every((member) => member.metadataFor(name) !== undefined));
  const votes = members.map(
    ({ profile }) => profile.protocols.find(({ name }) => shared.includes(name))?.name,
  );
  const votesFor = (name: string): number => votes.filter((vote) => vote === name).length;

  return shared.toSorted((left, right) => votesFor(right) - votesFor(left))[0] ?? '';
}
