// The source of all randomness.

export interface Random {
  /** A whole number from 0 up to, but not including, `bound`. */
  below(bound: number): number;

  bytes(length: number): Buffer;
}
