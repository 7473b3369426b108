// A Kafka consumer's position in one partition. After a change of leader it asks whether the log still has what it has
// read, as stock consumers do.

import type { ReadSession } from '../../checker/history.js';
import { batchesIn } from '../batches.js';
import type { KafkaClient, KafkaScene, Place } from './client.js';

const TIMESTAMPS = { end: -1, start: -2 };

export class Fetcher {
  /** Of the next record, once that is known. */
  offset: number | undefined;

  /** Of the last record that it has read, or -1. */
  leaderEpoch = -1;
  private session: ReadSession;
  private checkedEpoch = -1;

  constructor(
    private readonly scene: KafkaScene,
    private readonly client: KafkaClient,
    readonly place: Place,
    from: 'start' | 'end' | { offset: number; leaderEpoch: number },
  ) {
    this.open(typeof from === 'string' ? from : from.offset);
    this.leaderEpoch = typeof from === 'string' ? -1 : from.leaderEpoch;
  }

  /** Makes one request. */
  async step(): Promise<void> {
    const leader = await this.client.leaderOf(this.place);

    if (leader === undefined) {
      return;
    }

    const mustCheck = this.leaderEpoch >= 0 && this.checkedEpoch !== leader.leaderEpoch;
    const answer = await (this.offset === undefined
      ? this.find(leader)
      : mustCheck
        ? this.check(leader)
        : this.fetch(leader));

    if (answer.error === 'OFFSET_OUT_OF_RANGE') {
      this.restart(answer.error, this.scene.mayExpire(this.place.topic));
    } else if (answer.error !== 'NONE') {
      await this.client.backOff('read', answer);
    }
  }

  private open(from: 'start' | 'end' | number): void {
    const { history } = this.scene;

    this.session = history.openRead({ ...this.place, reader: `kafka-${history.sessions.length}`, from });
    this.offset = typeof from === 'number' ? from : undefined;
    this.leaderEpoch = -1;
  }

  private restart(cause: string, isExplained: boolean): void {
    const { scene, place } = this;

    if (!isExplained && !scene.mayHaveLost(place.topic)) {
      scene.fail(
        `A Kafka consumer of ${place.topic}/${place.partition} met ${cause} at offset ${this.offset}.`,
      );
    }

    this.open('start');
  }

  private async find(leader) {
    const answer = await this.client.callLeader(leader, this.place, 'ListOffsets', {
      timestamp: TIMESTAMPS[this.session.from],
    });

    this.offset = answer.error === 'NONE' ? answer.offset : undefined;

    return answer;
  }

  /** An epoch that retention has removed ends where the log starts, which is past the consumer or at it. */
  private async check(leader) {
    const { leaderEpoch } = this;

    // Its metadata is older than what it has read.
    if (leader.leaderEpoch < leaderEpoch) {
      this.client.forgetLeader(this.place);

      return { error: 'FENCED_LEADER_EPOCH' };
    }

    const answer = await this.client.callLeader(leader, this.place, 'OffsetForLeaderEpoch', { leaderEpoch });

    if (answer.error === 'NONE') {
      this.checkedEpoch = leader.leaderEpoch;
      this.scene.count('kafka: an epoch is checked');

      if (answer.endOffset < this.offset) {
        this.scene.count('kafka: a consumer finds the log cut');
        this.restart(`an end of epoch ${leaderEpoch} at ${answer.endOffset}`, false);
      }
    }

    return answer;
  }

  private async fetch(leader) {
    const { scene, client, place, offset: fetchOffset } = this;
    const asked = { fetchOffset, maxBytes: scene.random.pick([300, 2 ** 20, 2 ** 20]) };
    const answer = await client.callLeader(leader, place, 'Fetch', asked, {
      minBytes: 1,
      maxWaitMs: 50,
      maxBytes: 2 ** 20,
    });

    for (const { records, leaderEpoch } of answer.error === 'NONE' ? batchesIn(answer.records) : []) {
      for (const { offset, value } of records.filter((record) => record.offset >= fetchOffset)) {
        scene.history.delivered(this.session, offset, value);
        this.offset = offset + 1;
      }

      this.leaderEpoch = leaderEpoch;
      this.checkedEpoch = leader.leaderEpoch;
    }

    return answer;
  }
}
