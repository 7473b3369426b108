// A member of a Kafka consumer group. It reads what it is assigned and commits its positions, and now and then stalls
// past its session, leaves, or vanishes.

import type { OffsetHistory } from '../../checker/check-offsets.js';
import { KafkaClient, type KafkaScene, type Place } from './client.js';
import { Fetcher } from './fetcher.js';

export const GROUP = 'readers';

const SESSION_MS = 4000;
const REBALANCE_MS = 5000;

/** The coordinator has refused the request, and the member must join again. */
const FENCED = ['REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION', 'UNKNOWN_MEMBER_ID'];

const nameOf = ({ topic, partition }: Place): string => `${topic}/${partition}`;

export class Member {
  private readonly client: KafkaClient;
  private memberId = '';
  private generation = -1;

  /** Undefined while it has to join. */
  private fetchers: Fetcher[] | undefined;
  private readonly committed = new Map<Fetcher, number>();

  /** As the group's leader, what it has shared out. */
  private shared: string | undefined;

  constructor(
    private readonly scene: KafkaScene,
    private readonly offsets: OffsetHistory,
  ) {
    this.client = new KafkaClient(scene);
  }

  async run(isOver: () => boolean, misbehaves: () => boolean): Promise<void> {
    const { client, scene } = this;

    while (!isOver()) {
      if (this.fetchers === undefined) {
        await this.join();
        continue;
      }

      for (const fetcher of this.fetchers) {
        await fetcher.step();
      }

      if (misbehaves() && scene.random.oneIn(25)) {
        await this.misbehave();
      }

      await this.commit();
      await this.heartbeat();
      await client.rest(600);
    }

    client.close();
  }

  private ask(name: string, request = {}, options?: object) {
    const { memberId, generation } = this;

    return this.client.callCoordinator(GROUP, name, { memberId, generation, ...request }, options);
  }

  /** Resolves with whether the request succeeded. */
  private async follow(name: string, answer): Promise<boolean> {
    if (FENCED.includes(answer.error)) {
      this.fetchers = undefined;
      this.memberId = answer.error === 'UNKNOWN_MEMBER_ID' ? '' : this.memberId;
    } else if (answer.error !== 'NONE') {
      await this.client.backOff(name, answer);
    }

    return answer.error === 'NONE';
  }

  private async join(): Promise<void> {
    const timeouts = { sessionTimeoutMs: SESSION_MS, rebalanceTimeoutMs: REBALANCE_MS };
    const request = { ...timeouts, protocolType: 'consumer', protocols: [{ name: 'in turn' }] };
    const joined = await this.ask('JoinGroup', request, { waitMs: REBALANCE_MS });

    if (joined.error === 'MEMBER_ID_REQUIRED') {
      this.memberId = joined.memberId;
    } else if (await this.follow('JoinGroup', joined)) {
      this.generation = joined.generation;
      await this.sync(joined.members);
    }
  }

  private async sync(members): Promise<void> {
    const places = this.scene.places();
    const assignments = members.map(({ memberId }, turn) => ({
      memberId,
      assignment: Buffer.from(JSON.stringify(places.filter((_, number) => number % members.length === turn))),
    }));
    const synced = await this.ask('SyncGroup', { assignments }, { waitMs: REBALANCE_MS });

    this.shared = members.length > 0 ? JSON.stringify(places) : undefined;

    if (await this.follow('SyncGroup', synced)) {
      const assigned = JSON.parse(String(synced.assignment));

      this.scene.count('kafka: a member is given its partitions', `${this.generation}`);
      assigned.forEach((place) => this.offsets.assigned(nameOf(place), this.generation, this.memberId));
      await this.resume(assigned);
    }
  }

  private async resume(assigned: Place[]): Promise<void> {
    const { scene, client, offsets } = this;
    const topics = assigned.map(({ topic, partition }) => ({ name: topic, partitionIndexes: [partition] }));
    const askedStep = offsets.nextStep();
    const answer = await this.ask(
      'OffsetFetch',
      { groups: [{ groupId: GROUP, topics }] },
      { partOf: ({ groups }) => groups[0] },
    );

    if (await this.follow('OffsetFetch', answer)) {
      this.committed.clear();
      this.fetchers = assigned.map((place, number) => {
        const [found] = answer.topics[number].partitions;

        if (this.exists(place)) {
          offsets.fetched(nameOf(place), askedStep, found.offset, found.metadata);
        }

        return new Fetcher(scene, client, place, found.offset < 0 ? 'start' : found);
      });
    }
  }

  private exists({ topic }: Place): boolean {
    return this.scene.places().some((place) => place.topic === topic);
  }

  private async commit(): Promise<void> {
    const moved = (this.fetchers ?? []).filter(
      (fetcher) => fetcher.offset !== undefined && fetcher.offset !== this.committed.get(fetcher),
    );

    for (const fetcher of moved) {
      const { place, offset, leaderEpoch } = fetcher;
      const commit = this.offsets.sent(nameOf(place), this.generation, offset);
      const topics = [
        {
          name: place.topic,
          partitions: [{ index: place.partition, offset, leaderEpoch, metadata: commit.id }],
        },
      ];
      const answer = await this.ask(
        'OffsetCommit',
        { topics },
        { partOf: (whole) => whole.topics[0].partitions[0] },
      );

      if (answer.error === 'NONE') {
        this.offsets.acknowledged(commit);
        this.committed.set(fetcher, offset);
      }

      commit.isRefused = FENCED.includes(answer.error);

      if (this.exists(place) && !(await this.follow('OffsetCommit', answer))) {
        return;
      }
    }
  }

  /** The leader joins again when partitions have come or gone. */
  private async heartbeat(): Promise<void> {
    const places = JSON.stringify(this.scene.places());

    if ((this.shared ?? places) !== places) {
      this.fetchers = undefined;
    } else if (this.fetchers !== undefined) {
      await this.follow('Heartbeat', await this.ask('Heartbeat'));
    }
  }

  private async misbehave(): Promise<void> {
    const kind = this.scene.random.pick(['stalls', 'leaves', 'vanishes']);

    this.scene.count(`kafka: a member ${kind}`);

    if (kind === 'stalls') {
      return this.client.rest(3 * SESSION_MS);
    }

    if (kind === 'leaves') {
      await this.ask('LeaveGroup', { members: [{ memberId: this.memberId }] });
    }

    this.memberId = '';
    this.fetchers = undefined;
  }
}
