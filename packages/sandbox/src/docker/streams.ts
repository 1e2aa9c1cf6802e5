import { createInterface } from "node:readline";
import { Duplex, type Readable } from "node:stream";
import { parseJson } from "@evalfarm/util";
import type Docker from "dockerode";
import type * as z from "zod";
import { FrameDecoder, type FrameListener } from "./frames.ts";

/** dockerode's own `attach` may write its options into the container's stdin, so this dials directly. */
export function hijack(
  docker: Docker,
  request: { path: string; query?: Record<string, boolean>; body?: string; abortSignal?: AbortSignal },
): Promise<Duplex> {
  const { path, query, body = "", abortSignal } = request;
  const call = {
    path: `${path}?`,
    options: query,
    method: "POST",
    headers: { "Content-Type": "application/json" },
    file: Buffer.from(body),
    hijack: true,
    isStream: true,
    statusCodes: { 404: "no such container", 409: "not running" },
    abortSignal,
  };
  return new Promise((resolve, reject) => {
    docker.modem.dial(call, (error, socket) => {
      if (!(socket instanceof Duplex)) return reject(error);
      // Readers and writers see errors themselves. This handler only keeps an early error from crashing the process.
      resolve(socket.on("error", () => {}));
    });
  });
}

export function attach(
  docker: Docker,
  container: string,
  streams: readonly ("stdin" | "stdout" | "stderr")[],
  abortSignal?: AbortSignal,
): Promise<Duplex> {
  const query = Object.fromEntries(["stream", ...streams].map((name) => [name, true]));
  return hijack(docker, { path: `/containers/${container}/attach`, query, abortSignal });
}

export async function readOutput(stream: Readable, listener: FrameListener): Promise<void> {
  const decoder = new FrameDecoder(listener);
  for await (const chunk of stream) decoder.write(chunk as Buffer);
}

/** The lines of a stream of events or progress that fit the schema. */
export async function* messagesOf<T>(stream: NodeJS.ReadableStream, schema: z.ZodType<T>): AsyncGenerator<T> {
  for await (const line of createInterface({ input: stream })) {
    const message = schema.safeParse(parseJson(line));
    if (message.success) yield message.data;
  }
}
