// Producers of transactions. They commit, abort, outstay their timeout, crash in the middle, and fence each other.

import type { Client } from '../../src/client/client.js';
import type { Producer } from '../../src/client/producer/producer.js';
import type { Transaction } from '../checker/feature-history.js';
import type { FeatureTopic } from './scene.js';
import { SEND_REFUSALS, type Writer } from './writer.js';

const TIMEOUT_MS = 3000;
const LONGEST_REST_MS = 1200;
const REFUSALS = [...SEND_REFUSALS, 'TRANSACTION_ABORTED', 'PRODUCER_FENCED'];
const FATES = [...Array(9).fill('commits'), ...Array(4).fill('throws'), 'hangs', 'crashes'];

class GivenUp extends Error {}

export class Transactor {
  constructor(
    private readonly topic: FeatureTopic,
    private readonly writer: Writer,
  ) {}

  /** Keeps a producer at work. Each takes its seat's id, or now and then that of the first seat. */
  async keepSeatFilled(seat: number, signal: AbortSignal): Promise<void> {
    const { topic } = this;
    const { random } = topic.scene;

    while (!signal.aborted) {
      await topic.withClient('transaction', undefined, async (client) => {
        const producer = client.producer({
          transactionalId: `${topic.name}-${random.oneIn(5) ? 0 : seat}`,
          transactionTimeoutMs: TIMEOUT_MS,
          timeoutMs: random.pick([1500, 8000]),
        });

        while (!signal.aborted && (await this.transact(client, producer))) {
          await topic.pause(random.below(LONGEST_REST_MS), signal);
        }
      });
      await topic.pause(random.below(LONGEST_REST_MS), signal);
    }
  }

  /** Resolves with whether the producer can go on. */
  private async transact(client: Client, producer: Producer): Promise<boolean> {
    const { history, scene } = this.topic;
    const transaction = history.begin();
    const fate = scene.random.pick(FATES);
    let goesOn = fate !== 'crashes';

    try {
      await producer.transaction(async (sender) => {
        await this.fill(transaction, sender);

        if (fate === 'crashes') {
          client.router.close();
        }

        if (fate === 'throws' || fate === 'crashes') {
          throw new GivenUp();
        }

        await this.topic.pause(fate === 'hangs' ? TIMEOUT_MS + scene.random.between(-200, 1500) : 0);
        history.committing(transaction);
      });
      transaction.ending = 'committed';
    } catch (thrown) {
      const error = thrown instanceof GivenUp ? undefined : this.topic.judge('transaction', thrown, REFUSALS);

      transaction.ending =
        transaction.commitStep < Infinity && error.outcome === 'unknown' ? 'unknown' : 'aborted';
      goesOn &&= error?.reason !== 'PRODUCER_FENCED';
    }

    scene.count(`transaction: ${fate}, and is ${transaction.ending}`, transaction.name);

    return goesOn;
  }

  /** A write that fails is passed over, as a careless program might, and must keep the transaction from committing. */
  private async fill(transaction: Transaction, sender: Pick<Producer, 'send'>): Promise<void> {
    const { topic, writer } = this;
    const { random } = topic.scene;

    for (let rounds = random.between(1, 2); rounds > 0; rounds -= 1) {
      const writes = Array.from({ length: random.between(1, 4) }, () =>
        topic.history.send({ ...writer.drawRecord(), transaction }),
      );

      await Promise.all(
        writes.map((write) => writer.send(sender, write, writer.drawPartition(write), REFUSALS)),
      );
      await topic.pause(random.below(random.oneIn(4) ? 600 : 20));
    }
  }
}
