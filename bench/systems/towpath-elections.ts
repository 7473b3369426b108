// Counts the elections in a Towpath cluster, from its nodes' metrics.

/** Returns a function that gives how many the nodes have won since. A scrape is work for them, so time neither call. */
export async function meterElections(
  httpAddresses: readonly string[],
  signal: AbortSignal,
): Promise<() => Promise<number>> {
  const before = await countElections(httpAddresses, signal);

  return async () => (await countElections(httpAddresses, signal)) - before;
}

async function countElections(httpAddresses: readonly string[], signal: AbortSignal): Promise<number> {
  let elections = 0;

  for (const address of httpAddresses) {
    const response = await fetch(`http://${address}/metrics`, { signal });
    const won = /^towpath_elections_won_total (\d+)$/m.exec(await response.text())?.[1];

    if (won === undefined) {
      throw new Error(`The node at ${address} does not count elections.`);
    }

    elections += Number(won);
  }

  return elections;
}
