import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { KIB, messageOf, parseJson } from "@evalfarm/util";
import { WebSocket } from "ws";
import * as z from "zod";
import { abortable } from "../async.ts";
import { ApiError, type KubernetesApi, REQUEST_TIMEOUT_MS } from "./api.ts";
import { watchPongs } from "./pongs.ts";

/** The first version that can close stdin alone. API servers have it since Kubernetes 1.30. */
const PROTOCOL = "v5.channel.k8s.io";
/** The first byte of each message. */
const CHANNEL = { stdin: 0, stdout: 1, stderr: 2, status: 3, close: 255 } as const;
const MAX_MESSAGE_BYTES = 256 * KIB;
/** What runtimes say of a program that they could not start. A shell would exit with this code. */
const NOT_STARTED = { message: /OCI runtime exec failed/, code: 126 };

const statusSchema = z.object({
  status: z.string(),
  message: z.string().default("no message"),
  details: z
    .object({ causes: z.array(z.object({ reason: z.string().optional(), message: z.string() })).optional() })
    .optional(),
});

/** The stdio of a container, or of a command in it, through the API server. */
export class PodStream {
  readonly stdin: Writable;
  readonly stdout: Readable;
  /** It has no backpressure, so it must be read. */
  readonly stderr = new Readable({ read: () => {} });
  /** A command's exit code, or 0 for an attachment. Rejects if the connection ends without one. */
  readonly exited: Promise<number>;
  readonly #socket: WebSocket;
  readonly #ping: () => Promise<void>;
  #sentBytes = 0;
  #failure: unknown;

  private constructor(socket: WebSocket) {
    this.#socket = socket;
    this.stdout = new Readable({ read: () => socket.resume() });
    this.stdin = new Writable({
      write: (chunk: Buffer, _, done) => this.#send(chunk, done),
      final: (done) => socket.send(Buffer.of(CHANNEL.close, CHANNEL.stdin), done),
    }).on("error", () => {});

    let status = "";
    this.#ping = watchPongs(
      socket,
      () => this.#sentBytes,
      () => this.close(new Error("it does not answer")),
    );
    socket.on("error", (error) => (this.#failure ??= error));
    socket.on("message", (message: Buffer) => {
      const [channel, bytes] = [message[0], message.subarray(1)];
      if (channel === CHANNEL.status) status += bytes.toString();
      else if (channel === CHANNEL.stderr) this.stderr.push(bytes);
      else if (channel === CHANNEL.stdout && !this.stdout.push(bytes)) socket.pause();
    });
    this.exited = new Promise((resolve) => socket.on("close", resolve)).then(() => {
      try {
        return this.#exitCodeOf(status);
      } finally {
        for (const output of [this.stdout, this.stderr]) output.push(null);
      }
    });
    this.exited.catch(() => {});
  }

  /** @param path a pod's `attach` or `exec`, with its query. */
  static async open(cluster: KubernetesApi, path: string, signal: AbortSignal): Promise<PodStream> {
    const { host, ...access } = await cluster.access();
    const options = { perMessageDeflate: false, handshakeTimeout: REQUEST_TIMEOUT_MS, ...access };
    const socket = new WebSocket(`wss://${host}${path}`, PROTOCOL, options);
    const stream = new PodStream(socket);
    const refused = new Promise<never>((_, reject) => {
      socket.on("unexpected-response", (__, response) => void ApiError.of(response).then(reject, reject));
    });
    try {
      await abortable(Promise.race([once(socket, "open"), refused]), signal);
      return stream;
    } catch (error) {
      stream.close();
      throw error;
    }
  }

  /** Resolves with the exit code, once the listener has had all of the output. */
  async read({ stdout, stderr }: Record<"stdout" | "stderr", (bytes: Buffer) => void>): Promise<number> {
    await Promise.all([finished(this.stdout.on("data", stdout)), finished(this.stderr.on("data", stderr))]);
    return this.exited;
  }

  /** Rejects if the connection is lost. That may take a minute to show. */
  async check(): Promise<void> {
    await Promise.race([this.exited, this.#ping()]);
  }

  close(reason?: unknown): void {
    this.#failure ??= reason;
    this.#socket.terminate();
  }

  #send(bytes: Buffer, done: (error?: Error) => void): void {
    const [first, rest] = [bytes.subarray(0, MAX_MESSAGE_BYTES), bytes.subarray(MAX_MESSAGE_BYTES)];
    this.#sentBytes += first.length;
    this.#socket.send(Buffer.concat([Buffer.of(CHANNEL.stdin), first]), (error) =>
      error || rest.length === 0 ? done(error) : this.#send(rest, done),
    );
  }

  #exitCodeOf(text: string): number {
    const status = statusSchema.safeParse(parseJson(text)).data;
    if (status?.status === "Success") return 0;
    const code = status?.details?.causes?.find(({ reason }) => reason === "ExitCode")?.message;
    if (code !== undefined) return Number(code);
    if (status && NOT_STARTED.message.test(status.message)) {
      this.stderr.push(status.message);
      return NOT_STARTED.code;
    }
    const cause = status?.message ?? (this.#failure ? messageOf(this.#failure) : "it was closed");
    throw new Error(`The connection to the sandbox's pod was lost: ${cause}`);
  }
}
