// A target that keeps its records in an array, which a test may tamper with before they are read back.

export function memoryTarget(tamper = (_values) => {}) {
  const values = [];

  return {
    values,

    async send(records) {
      values.push(...records.map(({ value }) => Buffer.from(value)));
    },

    async readBack(verifier) {
      tamper(values);
      values.forEach((value) => verifier.accept(0, value));
    },
  };
}
