// Stands in for the engine under a compose file: gives each service its image, user, variables, secrets, volumes,
// name and published ports. It does not act on restart policies or `depends_on`.

import { chownSync, existsSync, mkdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Image } from './image.js';
import type { Network } from './network.js';
import { type Mount, type Running, type Sandbox, startIn } from './sandbox.js';

/** Any other key might change how a service runs, unseen by the tests. */
const KNOWN_KEYS = new Set([
  ...['build', 'image', 'entrypoint', 'command', 'environment', 'secrets', 'volumes', 'ports', 'networks'],
  ...['read_only', 'cap_drop', 'security_opt', 'healthcheck'],
  ...['profiles', 'depends_on', 'restart', 'stop_grace_period', 'logging'],
]);

interface Container {
  readonly sandbox: Sandbox;
  readonly main: Running;
  readonly forwarder?: Running;
}

export class Stack {
  private readonly containers = new Map<string, Container>();

  constructor(
    private readonly model,
    private readonly imageOf: (service: string) => Image,
    private readonly network: Network,
    private readonly volumesFolder: string,
  ) {}

  /** `number` ends its address. `command` replaces the service's, as in `docker compose run`. */
  async start(name: string, number: number, command?: string[]): Promise<Running> {
    const service = this.model.services[name];
    const image = this.imageOf(name);
    const unknown = Object.keys(service).filter((key) => !KNOWN_KEYS.has(key));

    if (unknown.length > 0 || !service.read_only) {
      throw new Error(`The tests cannot run ${name}: it is writable, or has ${unknown.join(', ')}.`);
    }

    const { pid, address } = await this.network.plug(name, number);
    const sandbox = {
      ...image,
      networkOf: pid,
      variables: { ...image.variables, ...service.environment },
      mounts: this.mountsOf(service, image),
    };
    const main = startIn(sandbox, [
      ...(service.entrypoint ?? image.entrypoint),
      ...(command ?? service.command ?? (service.entrypoint ? [] : image.command)),
    ]);
    const forwarder = service.ports && this.network.publish(address, service.ports);

    this.containers.set(name, { sandbox, main, forwarder });

    return main;
  }

  /** As `docker compose exec`. */
  exec(name: string, command: readonly string[]): Running {
    return startIn(this.containers.get(name).sandbox, command);
  }

  async isHealthy(name: string): Promise<boolean> {
    const [form, ...command] = this.model.services[name].healthcheck.test;

    return form === 'CMD' && (await this.exec(name, command).ended) === 0;
  }

  /** Resolves with the exit code. The volumes stay. */
  async remove(name: string, signal: 'SIGTERM' | 'SIGKILL'): Promise<number | null> {
    const { main, forwarder } = this.containers.get(name);

    // A killed one goes as a machine does, without closing its connections.
    if (signal === 'SIGKILL') {
      await this.network.unplug(name);
    }

    main.process.kill(signal);
    await main.ended;
    forwarder?.process.kill('SIGKILL');
    await forwarder?.ended;
    this.containers.delete(name);

    if (signal === 'SIGTERM') {
      await this.network.unplug(name);
    }

    return main.ended;
  }

  logs(): string {
    return [...this.containers].map(([name, { main }]) => `${name}:\n${main.stderr.slice(-3000)}`).join('\n');
  }

  async close(): Promise<void> {
    await Promise.all([...this.containers.keys()].map((name) => this.remove(name, 'SIGKILL')));
  }

  private mountsOf({ secrets = [], volumes = [] }, image: Image): Mount[] {
    return [
      { source: this.network.hostsFile, target: '/etc/hosts' },
      ...secrets.map(({ source, target }) => ({ source: this.model.secrets[source].file, target })),
      ...volumes.map(({ type, source, target, read_only: isReadOnly }) => ({
        source: type === 'volume' ? this.volume(source, join(image.root, target)) : source,
        target,
        isWritable: !isReadOnly,
      })),
    ];
  }

  /** A new volume takes the owner and mode of the image's folder that it covers. */
  private volume(name: string, covered: string): string {
    const path = join(this.volumesFolder, name);

    if (!existsSync(path)) {
      const { uid, gid, mode } = statSync(covered);

      mkdirSync(path, { recursive: true, mode });
      chownSync(path, uid, gid);
    }

    return path;
  }
}
