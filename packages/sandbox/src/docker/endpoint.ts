import { hash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { parseJson } from "@evalfarm/util";
import * as z from "zod";
import { noDocker } from "../driver.ts";

export interface Endpoint {
  /** As in `DOCKER_HOST`. */
  address: string;
  tls: { ca?: Buffer; cert?: Buffer; key?: Buffer; rejectUnauthorized: boolean } | null;
}

const DOCKER_SOCKET = "/var/run/docker.sock";

/** Docker's socket, or else the first of Podman's that exists: a user's, that of a Mac's machine, or root's. */
export function defaultAddress(
  env: NodeJS.ProcessEnv,
  exists: (path: string) => boolean = existsSync,
): string {
  if (process.platform === "win32") return "npipe:////./pipe/docker_engine";
  const sockets = [
    DOCKER_SOCKET,
    join(env.XDG_RUNTIME_DIR || `/run/user/${process.getuid?.()}`, "podman/podman.sock"),
    // Not on Linux, where anyone could put a socket in the temp folder.
    ...(process.platform === "darwin" && env.TMPDIR
      ? [join(env.TMPDIR, "podman/podman-machine-default-api.sock")]
      : []),
    "/run/podman/podman.sock",
  ];
  return `unix://${sockets.find((path) => exists(path)) ?? DOCKER_SOCKET}`;
}

const configSchema = z.object({ currentContext: z.string() });
const contextSchema = z.object({
  Endpoints: z.object({ docker: z.object({ Host: z.string(), SkipTLSVerify: z.boolean().default(false) }) }),
});

/** Chooses as the `docker` command does: `DOCKER_HOST`, `DOCKER_CONTEXT`, the current context, the default. */
export function findEndpoint(env: NodeJS.ProcessEnv): Endpoint {
  const config = env.DOCKER_CONFIG || join(homedir(), ".docker");
  const context = env.DOCKER_CONTEXT || readJson(configSchema, join(config, "config.json"))?.currentContext;
  if (!env.DOCKER_HOST && context && context !== "default") return contextEndpoint(config, context);

  const host = env.DOCKER_HOST || defaultAddress(env);
  const address = host.includes("://") ? host : `tcp://${host}`;
  const verify = Boolean(env.DOCKER_TLS_VERIFY);
  if (!address.startsWith("tcp://") || !(verify || env.DOCKER_TLS)) return { address, tls: null };

  const folder = env.DOCKER_CERT_PATH || config;
  const tls = tlsFrom(folder, verify);
  // Without a CA file, Node would trust every public authority.
  if (verify && !tls?.ca) {
    const reason = `DOCKER_TLS_VERIFY is set, and ${join(folder, "ca.pem")} is missing`;
    throw noDocker(reason, "Set DOCKER_CERT_PATH to the folder of the engine's certificates.");
  }
  return { address, tls };
}

function contextEndpoint(config: string, name: string): Endpoint {
  const context = readJson(contextSchema, join(config, "contexts/meta", hash("sha256", name), "meta.json"));
  if (!context) {
    const fix = "Run `docker context ls`, then choose one with `docker context use` or DOCKER_CONTEXT.";
    throw noDocker(`there is no context named ${name}`, fix);
  }
  const { Host, SkipTLSVerify } = context.Endpoints.docker;
  const folder = join(config, "contexts/tls", hash("sha256", name), "docker");
  return { address: Host, tls: SkipTLSVerify || existsSync(folder) ? tlsFrom(folder, !SkipTLSVerify) : null };
}

function tlsFrom(folder: string, rejectUnauthorized: boolean): Endpoint["tls"] {
  const [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map((name) => readIfExists(join(folder, name)));
  return { ca, cert, key, rejectUnauthorized };
}

function readJson<T>(schema: z.ZodType<T>, path: string): T | undefined {
  return schema.safeParse(parseJson(readIfExists(path)?.toString() ?? "")).data;
}

function readIfExists(path: string): Buffer | undefined {
  return existsSync(path) ? readFileSync(path) : undefined;
}
