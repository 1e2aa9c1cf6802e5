import { EventEmitter } from "node:events";
import type { OutgoingHttpHeaders } from "node:http";

/** The part of a `ServerResponse` that a call is answered through. */
export interface ClientResponse {
  readonly statusCode: number;
  readonly headersSent: boolean;
  readonly writableEnded: boolean;
  readonly closed: boolean;
  once(event: "close", listener: () => void): unknown;
  writeHead(status: number, headers: OutgoingHttpHeaders): this;
  write(chunk: Uint8Array): unknown;
  end(chunk?: Uint8Array | string): unknown;
  destroy(): unknown;
}

/** A response to a caller in this process, which saves writing and parsing HTTP. */
export class BufferedResponse extends EventEmitter implements ClientResponse {
  statusCode = 200;
  headersSent = false;
  writableEnded = false;
  closed = false;
  readonly #chunks: Uint8Array[] = [];

  get body(): Buffer {
    return Buffer.concat(this.#chunks);
  }

  writeHead(status: number): this {
    [this.statusCode, this.headersSent] = [status, true];
    return this;
  }

  write(chunk: Uint8Array | string): void {
    if (!this.closed) this.#chunks.push(typeof chunk === "string" ? Buffer.from(chunk) : chunk);
  }

  end(chunk: Uint8Array | string = ""): void {
    if (this.closed) return;
    this.write(chunk);
    this.writableEnded = true;
    // Not at once, so that the call is charged before its caller can make the next one.
    process.nextTick(() => this.destroy());
  }

  destroy(): void {
    if (this.closed) return;
    this.closed = true;
    this.emit("close");
  }
}
