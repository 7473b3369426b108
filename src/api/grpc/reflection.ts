// gRPC reflection, for our services and the health service.

import { type DescFile, type DescService, fromBinary, toBinary } from '@bufbuild/protobuf';
import {
  type DescriptorProto,
  type FileDescriptorProto,
  FileDescriptorProtoSchema,
} from '@bufbuild/protobuf/wkt';
import type { handleBidiStreamingCall, MethodDefinition, Server } from '@grpc/grpc-js';
import { loadSync, type PackageDefinition } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';
import { protoPath as healthProtoPath } from 'grpc-health-check';
import { present } from '../../base/assert.js';
import { asBuffer } from '../../base/bytes.js';

const METHOD = 'ServerReflectionInfo';
const PATHS = ['v1', 'v1alpha'].map((version) => `/grpc.reflection.${version}.ServerReflection/${METHOD}`);

interface ReflectionRoute extends MethodDefinition<unknown, unknown> {
  readonly handler: handleBidiStreamingCall<unknown, unknown>;
}

function withImports(file: DescFile): DescFile[] {
  return [file, ...file.dependencies.flatMap(withImports)];
}

/** Generated code leaves each file's imports out of its descriptor. */
function filesOf(services: readonly DescService[]): FileDescriptorProto[] {
  const files = new Set(services.flatMap((service) => withImports(service.file)));

  return [...files].map(({ proto, dependencies }) => ({
    ...proto,
    dependency: dependencies.map((file) => file.proto.name),
  }));
}

/** proto-loader names a map's entry type `Statuses`. Go clients refuse the file unless it is `StatusesEntry`. */
function renameMapEntries({ field: fields, nestedType: types }: DescriptorProto): void {
  for (const field of fields) {
    const entry = types.find(({ name, options }) => options?.mapEntry && name === field.typeName);

    if (entry !== undefined && !entry.name.endsWith('Entry')) {
      entry.name += 'Entry';
      field.typeName = entry.name;
    }
  }
}

function healthFiles(): FileDescriptorProto[] {
  // Every message of a package carries all of its files.
  const message = loadSync(healthProtoPath)['grpc.health.v1.HealthCheckRequest'];
  const encoded = message?.fileDescriptorProtos as Buffer[];
  const files = encoded.map((bytes) => fromBinary(FileDescriptorProtoSchema, bytes));

  files.flatMap((file) => file.messageType).forEach(renameMapEntries);

  return files;
}

function reflectionOf(services: readonly DescService[]): ReflectionService {
  const fileDescriptorProtos = [...healthFiles(), ...filesOf(services)].map((file) =>
    asBuffer(toBinary(FileDescriptorProtoSchema, file)),
  );

  // The library wants proto-loader's output, of which it reads only the encoded files.
  return new ReflectionService({ all: { fileDescriptorProtos } } as unknown as PackageDefinition);
}

function routesOf(reflection: ReflectionService): ReflectionRoute[] {
  const routes: ReflectionRoute[] = [];

  reflection.addToServer({
    addService: (service, handlers) =>
      routes.push({ ...service[METHOD], handler: handlers[METHOD] } as ReflectionRoute),
  });

  return routes;
}

/** Indexing the descriptors would be a seventh of a node's start, so it waits for the first call. */
export function addReflection(server: Server, services: readonly DescService[]): void {
  let routes: ReflectionRoute[] | undefined;

  for (const path of PATHS) {
    const route = (): ReflectionRoute =>
      present(
        (routes ??= routesOf(reflectionOf(services))).find((one) => one.path === path),
        'the library serves both versions',
      );

    server.register(
      path,
      ((stream) => route().handler(stream)) satisfies ReflectionRoute['handler'],
      (response) => route().responseSerialize(response),
      (bytes) => route().requestDeserialize(bytes),
      'bidi',
    );
  }
}
