import { hash } from "node:crypto";
import { Readable } from "node:stream";
import {
  type Caps,
  DEFAULT_CAPS,
  GATEWAY_PORT,
  type ImagePin,
  type Mount,
  type TreeEntry,
} from "@evalfarm/protocol";
import { MIB } from "@evalfarm/util";
import type { GatewayLink, SandboxRequest, Snapshot, SnapshotContent } from "@evalfarm/sandbox";

/** By path. Text that starts with `#!` is executable, null is an empty folder, and a lost file cannot be opened. */
export type Files = Record<string, string | null | { link: string } | { lost: true }>;

/** A `SandboxRequest` as plain data, so that it can be sent to another process. */
export interface TestRequest {
  command: string[];
  image?: ImagePin;
  env?: Record<string, string>;
  stdin?: string | Buffer;
  workspace?: Files;
  writable?: boolean;
  inputs?: Files;
  context?: Record<string, Files>;
  collect?: { workspace?: boolean; hashOnly?: string[]; maxBytes?: number };
  /** A gateway that echoes. It holds back each line `wait N` for N ms, which it counts as waiting. Given a name, it answers with that. */
  gateway?: true | string;
  caps?: Partial<Caps>;
  timeoutMs?: number;
  runtime?: string;
  mounts?: Mount[];
  masks?: string[];
}

export const sh = (script: string, job: Partial<TestRequest> = {}): TestRequest => ({
  command: ["sh", "-c", script],
  ...job,
});
export const python = (code: string, job: Partial<TestRequest> = {}): TestRequest => ({
  command: ["python3", "-c", code],
  ...job,
});

export function requestOf(job: TestRequest, image: ImagePin, onLoad: () => void): SandboxRequest {
  const snapshot = (files: Files): Snapshot => ({
    hash: hash("sha256", JSON.stringify(files)),
    load: () => (onLoad(), Promise.resolve(contentOf(files))),
  });
  const { collect } = job;
  return {
    image: job.image ?? image,
    command: job.command,
    env: job.env ?? {},
    stdin: Buffer.from(job.stdin ?? ""),
    workspace: snapshot(job.workspace ?? {}),
    writable: job.writable ?? false,
    inputs: job.inputs && contentOf(job.inputs),
    context: Object.fromEntries(
      Object.entries(job.context ?? {}).map(([path, files]) => [path, snapshot(files)]),
    ),
    collect: collect && {
      workspace: collect.workspace ?? false,
      keep: (_folder, path) => !collect.hashOnly?.includes(path),
      maxBytes: collect.maxBytes ?? 16 * MIB,
    },
    gateway: typeof job.gateway === "string" ? namedGateway(job.gateway) : job.gateway && echoingGateway(),
    caps: { ...DEFAULT_CAPS, ...job.caps },
    timeoutMs: job.timeoutMs ?? 120_000,
    runtime: job.runtime ?? null,
    mounts: job.mounts ?? [],
    masks: job.masks ?? [],
  };
}

export const ASK_GATEWAY = `import socket; print(socket.create_connection(("127.0.0.1", ${GATEWAY_PORT})).recv(99).decode())`;

function namedGateway(name: string): GatewayLink {
  return { waitedMs: () => 0, accept: (connection) => void connection.on("error", () => {}).end(name) };
}

function echoingGateway(): GatewayLink {
  let wait = { start: 0, ms: 0 };
  return {
    waitedMs: () => Math.min(wait.ms, performance.now() - wait.start),
    accept(connection) {
      connection.on("error", () => {});
      connection.once("data", (first: Buffer) => {
        const ms = Number(/^wait (\d+)/.exec(first.toString())?.[1] ?? 0);
        if (ms > 0) wait = { start: performance.now(), ms };
        connection.pause().unshift(first);
        setTimeout(() => connection.pipe(connection), ms);
      });
    },
  };
}

export function contentOf(files: Files): SnapshotContent {
  const tree = Object.entries(files).map(([path, value]): TreeEntry => {
    if (value === null) return { kind: "empty_folder", path };
    if (typeof value === "object" && "link" in value) return { kind: "link", path, target: value.link };
    const text = typeof value === "string" ? value : "lost";
    return {
      kind: "file",
      path,
      hash: hash("sha256", text),
      size: Buffer.byteLength(text),
      executable: text.startsWith("#!"),
    };
  });
  const read = function* (path: string) {
    const value = files[path];
    if (typeof value !== "string") throw new Error(`${path} is lost`);
    yield Buffer.from(value);
  };
  return { tree, open: (file) => Readable.from(read(file.path)) };
}
