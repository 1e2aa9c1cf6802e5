// The driver makes only a few kinds of request. The official client installs tens of megabytes, and its latest needs Node 22.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { Agent, type RequestOptions, request } from "node:https";
import { isIPv6 } from "node:net";
import { text } from "node:stream/consumers";
import { parseJson } from "@evalfarm/util";
import * as z from "zod";
import { DriverUnavailableError } from "../driver.ts";

const ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount";
export const REQUEST_TIMEOUT_MS = 30_000;

export const noKubernetes = (reason: string, fix: string): DriverUnavailableError =>
  new DriverUnavailableError("Kubernetes", reason, fix);

export interface Address {
  host: string;
  port: number;
}

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(`The Kubernetes API answered ${status}: ${message}`);
    this.status = status;
  }

  static async of(response: IncomingMessage): Promise<ApiError> {
    const body = await text(response);
    const message = z.object({ message: z.string() }).safeParse(parseJson(body)).data?.message;
    return new ApiError(response.statusCode ?? 0, message ?? body.trim().slice(0, 300));
  }
}

/** For `catch`: turns these HTTP statuses into undefined. */
export function ignoring(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof ApiError && statuses.includes(error.status))) throw error;
  };
}

interface Call {
  method?: "GET" | "POST" | "PATCH" | "DELETE";
  body?: object;
  contentType?: string;
  signal?: AbortSignal;
}

/** The API server of the cluster that this process runs in, called as its pod's service account. */
export class KubernetesApi {
  readonly address: Address;
  readonly #agent: Agent;
  #clockOffsetMs = 0;

  private constructor(address: Address, ca: Buffer) {
    this.address = address;
    this.#agent = new Agent({ ca, keepAlive: true });
  }

  static async connect(): Promise<KubernetesApi> {
    const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
    const ca = await readFile(`${ACCOUNT_FOLDER}/ca.crt`).catch(() => null);
    if (host && ca) return new KubernetesApi({ host, port: Number(port) }, ca);
    throw noKubernetes(
      "this process is not in a pod with a service-account token",
      "Deploy workers as k8s/ does, and submit runs to that farm.",
    );
  }

  /** The API server's time, so that workers agree on when a lease expires. */
  now(): number {
    return Date.now() + this.#clockOffsetMs;
  }

  /** The host and credentials of a request. The token is read each time, since the kubelet rotates it. */
  async access(): Promise<{ host: string; agent: Agent; headers: Record<string, string> }> {
    const token = await readFile(`${ACCOUNT_FOLDER}/token`, "utf8");
    const { host, port } = this.address;
    const headers = { authorization: `Bearer ${token.trim()}` };
    return { host: `${isIPv6(host) ? `[${host}]` : host}:${port}`, agent: this.#agent, headers };
  }

  async open(path: string, { method, body, contentType, signal }: Call): Promise<IncomingMessage> {
    const { host, agent, headers } = await this.access();
    const json = body ? JSON.stringify(body) : "";
    const content = {
      "content-type": contentType ?? "application/json",
      "content-length": Buffer.byteLength(json),
    };
    const options: RequestOptions = { method, agent, signal, headers: { ...headers, ...content } };
    // After the response has begun, it reports the failure itself.
    const sent = request(`https://${host}${path}`, options).on("error", () => {});
    const [response] = (await once(sent.end(json), "response")) as [IncomingMessage];
    this.#clockOffsetMs = Date.parse(response.headers.date ?? "") - Date.now() || 0;
    if ((response.statusCode ?? 0) >= 300) throw await ApiError.of(response);
    return response;
  }

  async call(path: string, call: Omit<Call, "signal"> = {}): Promise<unknown> {
    const response = await this.open(path, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...call });
    return parseJson(await text(response));
  }

  close(): void {
    this.#agent.destroy();
  }
}
