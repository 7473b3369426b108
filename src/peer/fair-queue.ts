// The frames that wait for a link's bulk socket. Each belongs to a flow, such as one group's entries.
//
// A flow's frames keep their order, and flows take turns. Those whose next frame is short share half of the link, and
// the others share the rest, so a small message waits no longer behind a hundred busy partitions than behind one.
// A frame that does not fit the window goes in pieces.

import { totalLength } from '../base/bytes.js';
import { Queue } from '../base/queue.js';
import { KIB } from '../base/units.js';
import { encodeFrame, FrameType } from './frames.js';
import { encodePiece } from './pieces.js';
import type { SendWindow } from './send-window.js';

/** A frame up to this size is short, and is never cut. */
const LEAST_PIECE_BYTES = 32 * KIB;

/** About what a frame that waits takes beside its bytes. Raft's probes are tiny, and go on while a peer reads nothing. */
const FRAME_OVERHEAD_BYTES = 512;

/** A group's id for its Raft messages, and a name for anything else. */
export type FlowKey = number | string;

interface Frame {
  readonly type: FrameType;

  /** What is left to send. */
  body: readonly Uint8Array[];
  bytes: number;

  /** Set with its first piece. */
  id: number | undefined;

  /** Only a frame whose sender waits for it has this. It is that sender's to bound, and is not in the backlog. */
  readonly onSent: (() => void) | undefined;
}

interface Flow {
  readonly key: FlowKey;
  readonly frames: Queue<Frame>;
  backlogBytes: number;
}

/** The first `bytes` of the chunks, and the rest. Nothing is copied. */
function split(chunks: readonly Uint8Array[], bytes: number): [Uint8Array[], Uint8Array[]] {
  const head: Uint8Array[] = [];
  const tail: Uint8Array[] = [];
  let wantedBytes = bytes;

  for (const chunk of chunks) {
    if (wantedBytes > 0) {
      head.push(chunk.subarray(0, wantedBytes));
    }

    if (chunk.length > wantedBytes) {
      tail.push(wantedBytes > 0 ? chunk.subarray(wantedBytes) : chunk);
    }

    wantedBytes = Math.max(wantedBytes - chunk.length, 0);
  }

  return [head, tail];
}

export class FairQueue {
  backlogBytes = 0;

  /** Those with a frame to send. Each is in one of the two lines. */
  private readonly flows = new Map<FlowKey, Flow>();
  private readonly short = new Queue<Flow>();
  private readonly long = new Queue<Flow>();

  /** How much more the short line has sent than the long one, since both have had flows. */
  private shortLeadBytes = 0;
  private lastId = 0;

  /** Without a window, which a peer below feature level 2 does not keep open, every frame goes at once and whole. */
  constructor(private readonly window: SendWindow | undefined) {}

  backlogOf(key: FlowKey): number {
    return this.flows.get(key)?.backlogBytes ?? 0;
  }

  add(key: FlowKey, type: FrameType, body: readonly Uint8Array[], onSent?: () => void): void {
    const frame = { type, body, bytes: totalLength(body), id: undefined, onSent };
    const flow = this.flows.get(key) ?? { key, frames: new Queue(), backlogBytes: 0 };

    flow.frames.push(frame);
    this.count(flow, frame, frame.bytes + FRAME_OVERHEAD_BYTES);

    if (flow.frames.length === 1) {
      this.flows.set(key, flow);
      this.lineUp(flow);
    }
  }

  /** Removes and encodes as much as the window has room for. */
  take(): Uint8Array[] {
    const { short, long, window } = this;
    const chunks: Uint8Array[] = [];

    for (;;) {
      if (window?.takeMark()) {
        chunks.push(...encodeFrame(FrameType.mark, []));
      }

      const roomBytes = window?.roomBytes ?? Infinity;
      const isShared = short.length > 0 && long.length > 0;
      const line = (isShared ? this.shortLeadBytes <= 0 : short.length > 0) ? short : long;

      if (roomBytes <= 0 || line.length === 0) {
        return chunks;
      }

      const bytes = this.takeTurn(line.shift() as Flow, Math.max(roomBytes, LEAST_PIECE_BYTES), chunks);

      this.shortLeadBytes = isShared ? this.shortLeadBytes + (line === short ? bytes : -bytes) : 0;
      window?.noteSent(bytes);
    }
  }

  /** For a link that has closed. */
  clear(): void {
    const flows = [...this.short.drain(), ...this.long.drain()];

    this.flows.clear();
    this.backlogBytes = 0;
    flows.forEach(({ frames }) => frames.drain().forEach(({ onSent }) => onSent?.()));
  }

  /** Encodes the flow's next frame, or a piece of it, and returns its size. */
  private takeTurn(flow: Flow, maxBytes: number, chunks: Uint8Array[]): number {
    const frame = flow.frames.first as Frame;
    const bytes = Math.min(frame.bytes, maxBytes);
    const isLast = bytes === frame.bytes;

    for (const chunk of isLast && frame.id === undefined
      ? encodeFrame(frame.type, frame.body)
      : this.cut(frame, bytes)) {
      chunks.push(chunk);
    }

    this.count(flow, frame, -bytes);

    if (isLast) {
      this.count(flow, frame, -FRAME_OVERHEAD_BYTES);
      flow.frames.shift();
      frame.onSent?.();
    }

    this.lineUp(flow);

    return bytes;
  }

  private cut(frame: Frame, bytes: number): Uint8Array[] {
    const [part, rest] = split(frame.body, bytes);

    frame.id ??= this.lastId = (this.lastId + 1) % 2 ** 32;
    frame.body = rest;
    frame.bytes -= bytes;

    return encodePiece(frame.id, frame.bytes === 0 ? frame.type : undefined, part);
  }

  private lineUp(flow: Flow): void {
    const next = flow.frames.first;

    if (next === undefined) {
      this.flows.delete(flow.key);
    } else {
      (next.bytes <= LEAST_PIECE_BYTES ? this.short : this.long).push(flow);
    }
  }

  private count(flow: Flow, frame: Frame, bytes: number): void {
    if (frame.onSent === undefined) {
      flow.backlogBytes += bytes;
      this.backlogBytes += bytes;
    }
  }
}
