// A made-up machine with a bridge, and containers' networks that are plugged into it. Each is a network namespace
// that lives as long as an idle process in it. None has a way to this machine's own network.

import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { eventually } from '../e2e/process-cluster.js';
import { inNetworkOf, type Running, startProcess, succeeded } from './sandbox.js';

const FORWARDER = fileURLToPath(new URL('port-forwarder.js', import.meta.url));

async function newNamespace(): Promise<Running> {
  const holder = startProcess([
    'unshare',
    '--net',
    'sh',
    '-c',
    'ip link set lo up && echo up && exec sleep 1d',
  ]);

  await eventually(() => holder.stdout);

  return holder;
}

async function configure({ process }: Running, commands: readonly string[]): Promise<void> {
  const script = commands.map((command) => `ip ${command}`).join('\n');

  await succeeded(startProcess([...inNetworkOf(process.pid), 'sh', '-ec', script]));
}

export class Network {
  private readonly members = new Map<string, { holder: Running; address: string; link: string }>();
  private aliases: readonly (readonly [name: string, address: string])[] = [];
  private linkCount = 0;

  private constructor(
    private readonly host: Running,

    /** The containers' `/etc/hosts`. As with an engine's DNS, a name is there only while its container runs. */
    readonly hostsFile: string,
  ) {}

  /** The caller must close it. */
  static async create(hostsFile: string): Promise<Network> {
    const network = new Network(await newNamespace(), hostsFile);

    await configure(network.host, [
      'link add hub address 02:00:00:00:00:01 type bridge',
      'address add 192.0.2.1/24 dev hub',
      'link set hub up',
    ]);
    network.writeNames();

    return network;
  }

  /** A process in the made-up machine's network. */
  get hostPid(): number {
    return this.host.process.pid;
  }

  /** `number`, from 2 to 99, ends the address. The hardware address follows from it, so no ARP entry goes stale. */
  async plug(name: string, number: number): Promise<{ pid: number; address: string }> {
    const holder = await newNamespace();
    const address = `192.0.2.${number}`;
    const link = `veth${(this.linkCount += 1)}`;
    const { pid } = holder.process;

    await configure(this.host, [
      `link add ${link} type veth peer name eth0 address 02:00:00:00:00:${number} netns ${pid}`,
      `link set ${link} master hub up`,
    ]);
    await configure(holder, [`address add ${address}/24 dev eth0`, 'link set eth0 up']);
    this.members.set(name, { holder, address, link });
    this.writeNames();

    return { pid, address };
  }

  /** From now on its packets are lost, and nobody is told. */
  async unplug(name: string): Promise<void> {
    const { holder, link } = this.members.get(name);

    this.members.delete(name);
    this.writeNames();
    await configure(this.host, [`link delete ${link}`]);
    holder.process.kill('SIGKILL');
  }

  /** Opens ports on the machine that lead to the address, until the process is killed. */
  publish(address: string, ports: readonly object[]): Running {
    return startProcess([
      ...inNetworkOf(this.hostPid),
      process.execPath,
      FORWARDER,
      address,
      JSON.stringify(ports),
    ]);
  }

  /** Names beside the members' own. They replace those given before. */
  setAliases(aliases: Network['aliases']): void {
    if (aliases.join() !== this.aliases.join()) {
      this.aliases = aliases;
      this.writeNames();
    }
  }

  close(): void {
    this.members.forEach(({ holder }) => holder.process.kill('SIGKILL'));
    this.host.process.kill('SIGKILL');
  }

  private writeNames(): void {
    const own = [...this.members].map(([name, { address }]) => [name, address]);
    const lines = [...own, ...this.aliases].map(([name, address]) => `${address} ${name}\n`);

    writeFileSync(this.hostsFile, ['127.0.0.1 localhost\n', ...lines].join(''));
  }
}
