// A map that can also find the values whose keys begin alike, without looking at the others.

import { countWhile } from './search.js';

export class PrefixMap<Value> extends Map<string, Value> {
  private readonly sortedKeys: string[] = [];

  override set(key: string, value: Value): this {
    if (!this.has(key)) {
      this.sortedKeys.splice(this.countBelow(key), 0, key);
    }

    return super.set(key, value);
  }

  override delete(key: string): boolean {
    if (this.has(key)) {
      this.sortedKeys.splice(this.countBelow(key), 1);
    }

    return super.delete(key);
  }

  override clear(): void {
    this.sortedKeys.length = 0;
    super.clear();
  }

  /** In the order of their keys. */
  startingWith(prefix: string): Value[] {
    const keys = this.sortedKeys.slice(this.countBelow(prefix), this.countBelow(`${prefix}\uffff`));

    return keys.map((key) => this.get(key) as Value);
  }

  private countBelow(key: string): number {
    return countWhile(this.sortedKeys.length, (position) => (this.sortedKeys[position] as string) < key);
  }
}
