import { once } from "node:events";
import { chmodSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { GIB, KIB } from "@evalfarm/util";
import type Docker from "dockerode";
import type { Logger } from "pino";
import { CappedBuffer } from "../capped-buffer.ts";
import { hardened, scratchOptions } from "./container-spec.ts";
import { connectEngine, type Engine } from "./engine.ts";
import { FrameDecoder } from "./frames.ts";
import { EngineResources } from "./resources.ts";
import { findImage, type Image, pullImage } from "./images.ts";
import { attach, hijack, readOutput } from "./streams.ts";

export interface ServiceOptions {
  /** Needs `sh`, `cat` and busybox's `nc`. Its entry point is not used. */
  image: string;
  command: string[];
  /** Where the command listens, inside its container. */
  port: number;
  /** A unix socket to serve it on, here. */
  socketPath: string;
  logger: Logger;
}

export interface Service {
  stop(): Promise<void>;
}

const START_TIMEOUT_MS = 30_000;
/** Kills the container when its stdin closes, which happens however our process ends. */
const EXIT_WITH_OWNER = 'exec 3<&0; { cat <&3 >/dev/null; kill -9 -1; } & "$@" </dev/null 3<&-; exit';

/**
 * Runs a server in a container with no network, and serves it on a socket that only this user can open.
 * @throws UserError where there is no engine or the image cannot be pulled.
 */
export async function startService(options: ServiceOptions): Promise<Service> {
  const { logger } = options;
  const engine = await connectEngine();
  const resources = new EngineResources(engine, logger);
  const server = createServer({ allowHalfOpen: true });
  const connections = new Set<Duplex>();
  let stopped: Promise<void> | undefined;
  const shutDown = async (): Promise<void> => {
    server.close();
    for (const connection of connections) connection.destroy();
    await resources.release().catch((err: unknown) => logger.warn({ err }, "could not remove a service"));
    engine.disconnect();
  };

  try {
    const image = (await findImage(engine.api, options.image)) ?? (await pullImage(engine, options.image));
    const id = await resources.createContainer("service", serviceSpec(engine, image, options.command));
    const stdio = await attach(engine.streams, id, ["stdin", "stdout", "stderr"]);
    connections.add(stdio);
    await start(engine, id, stdio, options);

    server.on("connection", (client) => {
      connections.add(client.on("close", () => connections.delete(client)));
      client.on("error", (err) => logger.debug({ err }, "a service's client went away"));
      relay(engine, id, options.port, client).catch((error: Error) => client.destroy(error));
    });
    server.listen(options.socketPath);
    if (server.listening) chmodSync(options.socketPath, 0o600);
    await once(server, "listening");
  } catch (error) {
    await shutDown();
    throw error;
  }
  return { stop: () => (stopped ??= shutDown()) };
}

function serviceSpec(engine: Engine, image: Image, command: string[]): Docker.ContainerCreateOptions {
  const scratch = ["/tmp", ...image.volumes].map((path) => [path, scratchOptions(GIB)] as const);
  return hardened(engine, {
    Image: image.id,
    Entrypoint: ["/bin/sh", "-c", EXIT_WITH_OWNER, "sh", ...command],
    OpenStdin: true,
    StdinOnce: true,
    HostConfig: { AutoRemove: true, Tmpfs: Object.fromEntries(scratch) },
  });
}

async function start(engine: Engine, id: string, stdio: Duplex, options: ServiceOptions): Promise<void> {
  const printed = new CappedBuffer(4 * KIB);
  const keep = (bytes: Buffer): void => void printed.append(bytes);
  const ended = readOutput(stdio, { stdout: keep, stderr: keep }).catch(() => {});
  await engine.api.getContainer(id).start();

  const deadline = Date.now() + START_TIMEOUT_MS;
  // The engine refuses to run the probe in a container that is just ending.
  while (!(await isListening(engine, id, options.port).catch(() => false))) {
    const hasEnded = await Promise.race([ended.then(() => true), sleep(25, false)]);
    if (!hasEnded && Date.now() < deadline) continue;
    const what = hasEnded ? "ended before it answered" : "did not answer";
    throw new Error(`${options.image} ${what} on port ${options.port}: ${printed.bytes.toString().trim()}`);
  }
}

async function isListening(engine: Engine, id: string, port: number): Promise<boolean> {
  const { exec, stream } = await netcat(engine, id, [String(port), "-e", "true"]);
  await once(stream.resume(), "close");
  return (await exec.inspect()).ExitCode === 0;
}

async function relay(engine: Engine, id: string, port: number, client: Socket): Promise<void> {
  const { stream } = await netcat(engine, id, [String(port)]);
  if (client.destroyed) return void stream.destroy();
  client.on("close", () => stream.destroy()).pipe(stream);
  const decoder = new FrameDecoder({ stdout: (bytes) => client.write(bytes), stderr: () => {} });
  for await (const chunk of stream) {
    decoder.write(chunk as Buffer);
    if (client.writableNeedDrain) await new Promise((resolve) => client.write("", resolve));
  }
  client.destroySoon();
}

async function netcat(
  engine: Engine,
  id: string,
  args: string[],
): Promise<{ exec: Docker.Exec; stream: Duplex }> {
  const exec = await engine.api
    .getContainer(id)
    .exec({ Cmd: ["nc", "127.0.0.1", ...args], AttachStdin: true, AttachStdout: true, AttachStderr: true });
  return { exec, stream: await hijack(engine.streams, { path: `/exec/${exec.id}/start`, body: "{}" }) };
}
