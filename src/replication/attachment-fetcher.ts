// Gets a follower the attachments that its leader's snapshot names. The snapshot is ignored until they are all here, and
// the leader sends it again, so the core knows nothing of them and the install is still one step.

import { asBuffer } from '../base/bytes.js';
import { messageOf, TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import type { Logger } from '../env/logger.js';
import { type Attachment, type Attachments, byKind } from '../storage/attachment.js';
import type { AttachmentRef, Checkpoint } from '../storage/checkpoint.js';
import { decodeEntries } from '../storage/entry.js';
import type { Log } from '../storage/log.js';

/**
 * Resolves with some of an attachment's entries from this one on, as they lie on the peer's disk. It has no time limit,
 * since the peer holds its answer back for as long as the move rate demands.
 */
export type ReadAttachment = (
  peer: NodeId,
  id: number,
  index: number,
  signal: AbortSignal,
) => Promise<Uint8Array>;

export class AttachmentFetcher {
  /** Whole, and not yet the log's. */
  private fetched: Attachment[] = [];

  /** Of the checkpoint that they are for. */
  private index = 0;
  private fetching: Promise<void> | undefined;
  private source: { readonly peer: NodeId; readonly abandoned: AbortController } | undefined;
  private isStopped = false;

  constructor(
    private readonly log: Log,
    private readonly read: ReadAttachment,
    private readonly logger: Logger,
  ) {}

  /** Whether the checkpoint can be installed now. If it cannot, what it lacks is fetched. */
  prepare(peer: NodeId, { index, attachments = [] }: Checkpoint): boolean {
    const missing = attachments.filter((ref) => this.find(ref) === undefined);

    this.index = index;

    if (this.source?.peer !== peer) {
      this.abandon();
    }

    // A job in line may be about to remove one of the log's own, or to add one that has been taken.
    if (attachments.length > 0 && this.log.isBusy) {
      return false;
    }

    if (missing.length > 0) {
      this.begin(() => this.fetch(peer, attachments, missing));
    }

    return missing.length === 0;
  }

  /** Another leader may have had the entries, so that the checkpoint is never installed. */
  noteCommitted(index: number): void {
    if (index >= this.index && (this.source !== undefined || this.fetched.length > 0)) {
      this.abandon();
      this.begin(() => this.keepOnly([]));
    }
  }

  /** For a checkpoint that `prepare` has passed. */
  take({ attachments = [] }: Checkpoint): Attachments {
    const taken = attachments.flatMap((ref) => this.find(ref) ?? []);

    this.fetched = this.fetched.filter((attachment) => !taken.includes(attachment));

    return byKind(taken);
  }

  /** Resolves once it touches the log's folder no more. The next opening removes what it leaves there. */
  async stop(): Promise<void> {
    this.isStopped = true;
    this.abandon();
    await this.fetching;
    await Promise.all(this.fetched.splice(0).map(({ segment }) => segment.retire()));
  }

  private find({ id }: AttachmentRef): Attachment | undefined {
    return [...this.fetched, ...Object.values(this.log.attachments)].find((held) => held?.ref.id === id);
  }

  private abandon(): void {
    this.source?.abandoned.abort(
      new TowpathError('UNAVAILABLE', `Node ${this.source.peer}'s copy is no longer wanted.`),
    );
    this.source = undefined;
  }

  /** Unless other work is under way. */
  private begin(work: () => Promise<void>): void {
    if (!this.isStopped) {
      this.fetching ??= work()
        .catch((error: unknown) => this.logger.warn({ cause: messageOf(error) }, 'A refill will begin again'))
        .finally(() => (this.fetching = undefined));
    }
  }

  private async keepOnly(wanted: readonly AttachmentRef[]): Promise<void> {
    const outdated = this.fetched.filter(({ ref }) => !wanted.some(({ id }) => id === ref.id));

    this.fetched = this.fetched.filter((attachment) => !outdated.includes(attachment));
    await Promise.all(outdated.map((attachment) => attachment.remove()));
  }

  private async fetch(
    peer: NodeId,
    wanted: readonly AttachmentRef[],
    missing: readonly AttachmentRef[],
  ): Promise<void> {
    const abandoned = new AbortController();

    this.source = { peer, abandoned };
    await this.keepOnly(wanted);

    for (const ref of missing) {
      this.fetched.push(await this.copy(peer, ref, abandoned.signal));
    }
  }

  private copy(peer: NodeId, ref: AttachmentRef, signal: AbortSignal): Promise<Attachment> {
    return this.log.writeAttachment(ref, async (writer) => {
      while (writer.size < ref.size) {
        const entries = decodeEntries(asBuffer(await this.read(peer, ref.id, writer.nextIndex, signal)));

        if (entries?.[0]?.index !== writer.nextIndex) {
          throw new TowpathError('UNAVAILABLE', `The ${ref.kind} has stopped coming from node ${peer}.`);
        }

        await writer.append(entries);
      }
    });
  }
}
