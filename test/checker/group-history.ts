// What the members of one consumer group did and saw, recorded for `checkGroup`. The group covers one topic, from its
// start, and is never moved. Steps say what came before what.

export interface GroupFacts {
  readonly topic: string;
  readonly order: 'partition' | 'key' | 'none';
  readonly filterTag: string | null;

  /** How many make a dead letter. */
  readonly attempts: number;
}

export interface Place {
  readonly partition: number;
  readonly offset: number;
  readonly value: string;
}

/** One call of a handler for one message. */
export interface HandlerCall extends Place {
  readonly member: string;

  /** Under which the member owned the partition. */
  readonly epoch: number;
  readonly beganStep: number;

  /** Infinite unless the handler succeeded. */
  returnedStep: number;

  /** When its ack was sent, if the broker confirmed that. */
  confirmedAckStep?: number;
}

export interface CursorObservation {
  readonly partition: number;
  readonly cursor: number;
  readonly missed: number;
  readonly askedStep: number;
  readonly answeredStep: number;
}

export class GroupHistory {
  readonly calls: HandlerCall[] = [];
  readonly cursors: CursorObservation[] = [];
  readonly deadLetters: (Place & { readonly attempts: number })[] = [];
  private step = 0;

  constructor(readonly facts: GroupFacts) {}

  nextStep(): number {
    return (this.step += 1);
  }

  began(facts: Omit<HandlerCall, 'beganStep' | 'returnedStep'>): HandlerCall {
    const call = { ...facts, beganStep: this.nextStep(), returnedStep: Infinity };

    this.calls.push(call);

    return call;
  }

  returned(call: HandlerCall): void {
    call.returnedStep = this.nextStep();
  }

  acknowledged(call: HandlerCall, sentStep: number): void {
    call.confirmedAckStep = sentStep;
  }

  sawCursor(observation: Omit<CursorObservation, 'answeredStep'>): void {
    this.cursors.push({ ...observation, answeredStep: this.nextStep() });
  }

  /** Call for each, once the group has caught up. */
  deadLetter({ partition, offset, value, attempts }: Place & { readonly attempts: number }): void {
    this.deadLetters.push({ partition, offset, value, attempts });
  }
}
