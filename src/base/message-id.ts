// Reads a message id: a nonce, and then the topic's id, the partition and the offset.

/** Hexadecimal. Ids from before feature level 2 have none. */
const NONCE = '[0-9a-f]{12}';
const MESSAGE_ID = new RegExp(`^(?:(${NONCE})_)?(\\d{1,10})-(\\d{1,5})-(\\d{1,15})$`);

export interface MessageId {
  readonly topicId: number;
  readonly partition: number;
  readonly nonce: string;
  readonly offset: number;
}

export function parseMessageId(id: string): MessageId | undefined {
  const [, nonce = '', topicId, partition, offset] = MESSAGE_ID.exec(id) ?? [];

  return offset === undefined
    ? undefined
    : { topicId: Number(topicId), partition: Number(partition), nonce, offset: Number(offset) };
}

export function isNonce(text: string): boolean {
  return new RegExp(`^${NONCE}$`).test(text);
}
