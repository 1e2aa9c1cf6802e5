import { Agent, type ClientRequest } from "node:http";
import { Agent as TlsAgent } from "node:https";
import { inspect } from "node:util";
import { codeOf, messageOf } from "@evalfarm/util";
import Docker from "dockerode";
import * as z from "zod";
import { abortable } from "../async.ts";
import { DriverUnavailableError, noDocker } from "../driver.ts";
import { type Processor, processorOf } from "../native/executable.ts";
import { type Endpoint, findEndpoint } from "./endpoint.ts";
import { SshAgent } from "./ssh-agent.ts";

const OPEN_TIMEOUT_MS = 15_000;
const CALL_TIMEOUT_MS = 60_000;
/** Minor versions of API 1.x: that of engine 20.10, and the highest that we request unless an engine requires more. */
const OLDEST_API = 41;
const NEWEST_API = 44;

const ROOTLESS_FIX =
  "For rootless Docker, run `systemctl --user start docker` and `docker context use rootless`.";

const PODMAN_FIX = "For Podman, run `systemctl --user start podman.socket`, or `podman machine start`.";

const minorSchema = z.string().transform((version) => Number(version.split(".")[1]));
const versionSchema = z.object({
  Version: z.string(),
  ApiVersion: minorSchema,
  MinAPIVersion: minorSchema.default(0),
  Components: z.array(z.object({ Name: z.string() })).nullish(),
});
export const infoSchema = z.object({
  OSType: z.string(),
  OperatingSystem: z.string(),
  Architecture: z.string(),
  SystemTime: z.string(),
  KernelVersion: z.string(),
  MemTotal: z.number(),
  NCPU: z.number(),
  CgroupDriver: z.string().optional(),
  MemoryLimit: z.boolean(),
  SwapLimit: z.boolean(),
  CpuCfsQuota: z.boolean(),
  PidsLimit: z.boolean(),
  SecurityOptions: z.array(z.string()).nullish(),
});

export interface Engine {
  /** A client with a timeout, except over SSH. */
  api: Docker;
  /** A client with no timeout, for streams that may be idle for a long time. */
  streams: Docker;
  version: string;
  isPodman: boolean;
  /** Null if it is neither x86-64 nor arm64. */
  processor: Processor | null;
  info: z.infer<typeof infoSchema>;
  /** Detects an engine that is shutting down, which refuses new connections but still answers on open ones. */
  pingNewConnection(signal: AbortSignal): Promise<void>;
  disconnect(): void;
}

export function isRootless(info: Engine["info"]): boolean {
  return info.SecurityOptions?.includes("name=rootless") ?? false;
}

/** @throws DriverUnavailableError */
export async function connectEngine(timeoutMs = OPEN_TIMEOUT_MS): Promise<Engine> {
  let address = "the configured address";
  let agent: Agent | undefined;
  try {
    const endpoint = findEndpoint(process.env);
    address = endpoint.address;
    const transport = transportTo(endpoint);
    agent = transport.agent;
    return await abortable(handshake(endpoint, transport), AbortSignal.timeout(timeoutMs));
  } catch (error) {
    agent?.destroy();
    throw error instanceof DriverUnavailableError ? error : connectionError(error, address);
  }
}

function patchForDockerode(agent: Agent): Agent {
  const { addRequest } = agent as Agent & { addRequest: (...args: unknown[]) => void };
  return Object.assign(agent, {
    // dockerode formats each call's agent for its debug log, even with the log off, at several ms a call.
    [inspect.custom]: () => "Agent",
    // dockerode listens only for request errors, so it would wait for ever on a response that breaks off.
    addRequest(request: ClientRequest, ...rest: unknown[]): void {
      request.on("response", (reply) => reply.on("error", (error) => request.emit("error", error)));
      addRequest.call(agent, request, ...rest);
    },
  });
}

/** While `DOCKER_HOST` is set, dockerode reads the environment by rules of its own, and throws at a missing key file. */
function newClient(options: Docker.DockerOptions): Docker {
  const { DOCKER_HOST } = process.env;
  delete process.env.DOCKER_HOST;
  try {
    return new Docker(options);
  } finally {
    if (DOCKER_HOST !== undefined) process.env.DOCKER_HOST = DOCKER_HOST;
  }
}

type Transport = Docker.DockerOptions & { agent: Agent };

function transportTo(endpoint: Endpoint): Transport {
  const transport = bareTransportTo(endpoint);
  return { ...transport, agent: patchForDockerode(transport.agent) };
}

function bareTransportTo({ address, tls }: Endpoint): Transport {
  const socketPath = /^(?:unix|npipe):\/\/(.+)$/.exec(address)?.[1];
  if (socketPath) return { socketPath, agent: new Agent({ keepAlive: true }) };

  const url = new URL(address);
  if (url.protocol === "ssh:") return { host: "docker", agent: new SshAgent(url) };
  if (url.protocol !== "tcp:") throw new Error("an address starts with unix://, npipe://, tcp:// or ssh://");
  const host = `${tls ? "https" : "http"}://${url.hostname}`;
  const port = url.port || (tls ? 2376 : 2375);
  if (!tls) return { host, port, agent: new Agent({ keepAlive: true }) };
  return { host, port, protocol: "https", agent: new TlsAgent({ keepAlive: true, ...tls }) };
}

async function pingNewConnection(endpoint: Endpoint, signal: AbortSignal): Promise<void> {
  const transport = transportTo(endpoint);
  await abortable(newClient(transport).ping(), signal).finally(() => transport.agent.destroy());
}

async function handshake(endpoint: Endpoint, transport: Transport): Promise<Engine> {
  const unversioned = newClient(transport);
  const answers: unknown[] = await Promise.all([unversioned.version(), unversioned.info()]);
  const { Version, ApiVersion, MinAPIVersion, Components } = versionSchema.parse(answers[0]);
  if (ApiVersion < OLDEST_API) {
    throw noDocker(`engine ${Version} is too old`, "Install Docker 20.10 or later.");
  }
  const info = infoSchema.parse(answers[1]);
  if (info.OSType !== "linux") {
    throw noDocker(`the engine runs ${info.OSType} containers`, "Switch it to Linux containers.");
  }
  const apiMinor = Math.max(MinAPIVersion, Math.min(ApiVersion, NEWEST_API));
  const options = { ...transport, version: `v1.${apiMinor}` };
  return {
    api: newClient({ ...options, timeout: CALL_TIMEOUT_MS }),
    streams: newClient(options),
    version: Version,
    isPodman: Components?.some(({ Name }) => Name.startsWith("Podman")) ?? false,
    processor: processorOf(info.Architecture),
    info,
    pingNewConnection: (signal) => pingNewConnection(endpoint, signal),
    disconnect: () => transport.agent.destroy(),
  };
}

function connectionError(error: unknown, address: string): DriverUnavailableError {
  const code = codeOf(error);
  if (code === "EACCES" && address.startsWith("unix://")) {
    const fix = `Run \`sudo usermod -aG docker $USER\`, then log in again. ${ROOTLESS_FIX}`;
    return noDocker(`this user has no permission on ${address}`, fix);
  }
  const isUnreachable = code === "ENOENT" || code === "ECONNREFUSED" || error instanceof DOMException;
  const detail = error instanceof z.ZodError ? "the reply is not Docker's" : messageOf(error).trim();
  return noDocker(
    `no engine answers at ${address}${isUnreachable ? "" : ` (${detail})`}`,
    `Start one with \`sudo systemctl start docker\` or Docker Desktop, or set DOCKER_HOST to one that runs. ${ROOTLESS_FIX} ${PODMAN_FIX}`,
  );
}

/** The HTTP status of an engine's error response, or undefined if the engine did not answer. */
export function statusOf(error: unknown): unknown {
  return error instanceof Error && "statusCode" in error ? error.statusCode : undefined;
}

export function ignoreNotFound(error: unknown): undefined {
  if (statusOf(error) !== 404) throw error;
  return undefined;
}
