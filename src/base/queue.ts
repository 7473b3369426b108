// A first-in, first-out queue whose operations take constant time. Its owner states and keeps the bound.

export class Queue<T> {
  private items: (T | undefined)[] = [];
  private head = 0;

  get length(): number {
    return this.items.length - this.head;
  }

  get first(): T | undefined {
    return this.items[this.head];
  }

  get last(): T | undefined {
    return this.at(this.length - 1);
  }

  /** The item that has `position` others before it. */
  at(position: number): T | undefined {
    return position < 0 ? undefined : this.items[this.head + position];
  }

  push(item: T): void {
    this.items.push(item);
  }

  shift(): T | undefined {
    if (this.length === 0) {
      return undefined;
    }

    const item = this.items[this.head];

    this.items[this.head] = undefined;
    this.head += 1;

    if (this.head >= 32 && this.head >= this.length) {
      this.items = this.items.slice(this.head);
      this.head = 0;
    }

    return item;
  }

  pop(): T | undefined {
    return this.length === 0 ? undefined : this.items.pop();
  }

  /** Removes and returns the items at the front, up to the first that fails the test. */
  shiftWhile(test: (item: T) => boolean): T[] {
    const taken: T[] = [];

    while (this.length > 0 && test(this.first as T)) {
      taken.push(this.shift() as T);
    }

    return taken;
  }

  /** Removes and returns every item. */
  drain(): T[] {
    return this.shiftWhile(() => true);
  }
}
