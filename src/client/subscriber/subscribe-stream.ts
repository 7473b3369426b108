// One Subscribe stream to one node: hands its deliveries to the handlers, and carries their settlements back.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { Deferred } from '../../base/deferred.js';
import { errorFromWire } from '../../base/error-codec.js';
import { every } from '../../base/wait.js';
import type { Clock, Timer } from '../../env/clock.js';
import type { RawDelivery, RawSubscribeResponse } from '../../gen/towpath/internal/v1/raw_pb.js';
import {
  type Confirmation,
  type JoinSchema,
  type Membership,
  type Recall,
  type SubscribeRequest,
  SubscribeRequestSchema,
  SubscriptionState,
} from '../../gen/towpath/v1/broker_pb.js';
import { Delivery, sourceKeyOf, type DeliveryStream } from './delivery.js';
import type { HandlerPool } from './handler-pool.js';
import type { LinkClock } from '../connection/link-clock.js';
import type { Duplex } from '../connection/transport.js';

export class SubscribeStream implements DeliveryStream {
  /** The broker bounds these. */
  private readonly deliveries = new Map<bigint, Delivery>();
  private readonly confirmations = new Map<bigint, Deferred<boolean>>();
  private lastConfirmationId = 0n;
  private lastDeliveryId = 0n;
  private maxDeliveries = 0;

  /** The epoch of each partition that may be handled now. */
  private epochs = new Map<string, bigint>();
  private ackDeadlineMs = 0;
  private extender: Timer | undefined;
  private hasEnded = false;
  private hasLeft = false;

  constructor(
    readonly clock: Clock,
    private readonly duplex: Duplex<SubscribeRequest, RawSubscribeResponse>,
    private readonly pool: HandlerPool,
    private readonly linkClock: LinkClock,
  ) {}

  /** Resolves when the broker ends the stream. Whatever is still held is then recalled. */
  async run(
    join: MessageInitShape<typeof JoinSchema>,
    onMembership: (membership: Membership) => void,
  ): Promise<void> {
    this.maxDeliveries = join.maxDeliveries ?? 0;
    this.send({ case: 'join', value: join });

    if (this.pool.isStalled) {
      this.tellReadiness();
    }

    try {
      for await (const { event } of this.duplex.responses) {
        if (event.case === 'delivery') {
          this.accept(event.value);
        } else if (event.case === 'confirmation') {
          this.confirm(event.value);
        } else if (event.case === 'recall') {
          this.recall(event.value);
        } else if (event.case === 'membership') {
          this.follow(event.value);
          onMembership(event.value);
        }
      }
    } finally {
      this.hasEnded = true;
      this.extender?.cancel();
      this.deliveries.forEach(({ id }) => this.recall({ deliveryId: id, deadlineMissed: false }));
      this.confirmations.forEach((confirmation) => confirmation.resolve(false));
    }
  }

  /** The broker takes back what is not settled, and then ends the stream. */
  leave(haveHandlersBegun: boolean): void {
    for (const delivery of this.deliveries.values()) {
      delivery.flush();

      if (haveHandlersBegun) {
        this.pool.inHand(delivery).forEach((range) => delivery.handBack(range));
      }
    }

    this.send({ case: 'leave', value: {} });
    this.hasLeft = true;
  }

  tellReadiness(): void {
    this.send({ case: 'readiness', value: { stalled: this.pool.isStalled } });
  }

  settle(...[kind, value]: Parameters<DeliveryStream['settle']>): void {
    this.send({ case: kind, value });
  }

  ackConfirmed(...[settlement]: Parameters<DeliveryStream['ackConfirmed']>): Promise<boolean> {
    const confirmation = new Deferred<boolean>();
    const confirmationId = ++this.lastConfirmationId;

    if (this.hasEnded) {
      return Promise.resolve(false);
    }

    this.confirmations.set(confirmationId, confirmation);
    this.settle('ack', { deliveryId: settlement.deliveryId, records: settlement.records, confirmationId });

    return confirmation.promise;
  }

  extend(deliveryId: bigint, durationMs: number): void {
    this.send({ case: 'extend', value: { deliveryId, durationMs } });
  }

  forget(deliveryId: bigint): void {
    this.deliveries.delete(deliveryId);
  }

  private send(kind: MessageInitShape<typeof SubscribeRequestSchema>['kind']): void {
    if (!this.hasEnded && !this.hasLeft) {
      void this.duplex.send(create(SubscribeRequestSchema, { kind }));
    }
  }

  /** A nack whose delay the cluster cannot keep ends the member, since `nack` has no result to say so in. */
  private confirm({ id, error }: Confirmation): void {
    const refusal = error && errorFromWire(error);

    this.confirmations.get(id)?.resolve(refusal === undefined);
    this.confirmations.delete(id);

    if (refusal?.reason === 'UPGRADE_PENDING') {
      throw refusal;
    }
  }

  private accept(raw: RawDelivery): void {
    const delivery = new Delivery(this, raw);

    this.lastDeliveryId = delivery.id;
    this.deliveries.set(delivery.id, delivery);

    // Its deadline began when it was sent.
    if (this.wasCongested) {
      delivery.extend(undefined);
    }

    if (this.keepsOrGivesBack(delivery)) {
      this.pool.add(delivery);
    }
  }

  /** What no handler has begun is given back as soon as its partition moves on, or the subscription stops. */
  private keepsOrGivesBack(delivery: Delivery): boolean {
    const isOwn = this.epochs.get(delivery.source) === delivery.epoch;

    if (!isOwn) {
      delivery.releaseAllBut(this.pool.inHand(delivery));
    }

    return isOwn;
  }

  private recall({ deliveryId, deadlineMissed }: Pick<Recall, 'deliveryId' | 'deadlineMissed'>): void {
    const delivery = this.deliveries.get(deliveryId);

    if (delivery !== undefined) {
      delivery.recall();
      this.pool.noteRecall(delivery, deadlineMissed ? 0 : this.ackDeadlineMs);
    }

    if (deadlineMissed && !this.pool.isStalled) {
      this.tellReadiness();
    }
  }

  private follow({ partitions, state, ackDeadlineMs }: Membership): void {
    const own = state === SubscriptionState.ACTIVE ? partitions : [];

    this.epochs = new Map(own.map((partition) => [sourceKeyOf(partition), partition.epoch]));
    this.deliveries.forEach((delivery) => this.keepsOrGivesBack(delivery));
    this.ackDeadlineMs = ackDeadlineMs;
    this.extender?.cancel();
    this.extender = every(this.clock, ackDeadlineMs / 3, () => this.extendWaiting());
    this.extendWaiting();
  }

  private get wasCongested(): boolean {
    return this.linkClock.hasStoodStillWithin(this.ackDeadlineMs);
  }

  /** The deadline is for handling, so it is put off for what only waits its turn, or is still on its way. */
  private extendWaiting(): void {
    // Ids count up, and the broker passes over one that it has not given out.
    for (
      let ahead = this.wasCongested ? this.maxDeliveries - this.deliveries.size : 0;
      ahead > 0;
      ahead -= 1
    ) {
      this.extend(this.lastDeliveryId + BigInt(ahead), 0);
    }

    for (const delivery of this.deliveries.values()) {
      if (this.pool.inHand(delivery).length === 0) {
        delivery.extend(undefined);
      }
    }
  }
}
