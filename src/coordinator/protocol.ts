// What the members of a consumer group say to their coordinator, and are told. This is Kafka's classic group protocol:
// the coordinator only gathers the members, and one of them assigns the partitions. Their metadata and assignments are
// opaque bytes.

/** Each is the name of Kafka's error for it. */
export type Refusal =
  | 'COORDINATOR_NOT_AVAILABLE'
  | 'FENCED_INSTANCE_ID'
  | 'GROUP_AUTHORIZATION_FAILED'
  | 'GROUP_ID_NOT_FOUND'
  | 'GROUP_MAX_SIZE_REACHED'
  | 'ILLEGAL_GENERATION'
  | 'INCONSISTENT_GROUP_PROTOCOL'
  | 'INVALID_COMMIT_OFFSET_SIZE'
  | 'INVALID_GROUP_ID'
  | 'INVALID_SESSION_TIMEOUT'
  | 'NON_EMPTY_GROUP'
  | 'NOT_COORDINATOR'
  | 'REBALANCE_IN_PROGRESS'
  | 'UNKNOWN_MEMBER_ID';

export type GroupState = 'Empty' | 'PreparingRebalance' | 'CompletingRebalance' | 'Stable';

/** A way of assigning that a member knows, with what the member has to say for it. */
export interface Protocol {
  readonly name: string;
  readonly metadata: Uint8Array;
}

/** Who a request says that it is from. */
export interface Claim {
  /** Empty for one that has not been given an id yet. */
  readonly memberId: string;

  /** A static member has one, and keeps its partitions through a restart by it. */
  readonly instanceId: string | undefined;
}

export interface GenerationClaim extends Claim {
  readonly generation: number;
}

export interface Join extends Claim {
  readonly clientId: string;
  readonly clientHost: string;
  readonly sessionTimeoutMs: number;
  readonly rebalanceTimeoutMs: number;
  readonly protocolType: string;

  /** The one that it likes best first. */
  readonly protocols: readonly Protocol[];

  /** Whether a new member can take its id first and join with that, so that a join which it repeats adds no second member. */
  readonly takesIdFirst: boolean;
}

export interface Joined {
  readonly memberId: string;
  readonly generation: number;
  readonly protocolType: string;
  readonly protocol: string;
  readonly leaderId: string;

  /** Only the leader is told of them. */
  readonly members: readonly (Claim & { readonly metadata: Uint8Array })[];

  /** For a static leader that has come back to a stable group: the id that it had. It need not assign again. */
  readonly formerLeaderId?: string | undefined;
}

export type JoinOutcome = Joined | { readonly idToJoinWith: string } | Refusal;

export interface Sync extends GenerationClaim {
  readonly protocolType: string | undefined;
  readonly protocol: string | undefined;

  /** From the leader, by member id. */
  readonly assignments: ReadonlyMap<string, Uint8Array>;
}

export interface Synced {
  readonly protocolType: string;
  readonly protocol: string;
  readonly assignment: Uint8Array;
}
