import type { Duplex } from "node:stream";

export interface TunnelEnd {
  /** Processes bytes from the other end. Throws if they are not valid frames. */
  feed(this: void, bytes: Buffer): void;
  /** Opens a connection, which the other end accepts. Only one of the two ends may call this. */
  open(): Duplex;
  /** Resolves with the other end's `isUnused()` when it answers. It has no timeout. */
  ping(): Promise<boolean>;
}

/**
 * Many connections over one stream. Node's HTTP/2 would do the same, but delays each model call more.
 * The relay is given this function's source, so it must use nothing from outside itself.
 */
export function tunnelEnd(
  Stream: typeof Duplex,
  write: (bytes: Buffer) => void,
  accept: (connection: Duplex) => void,
  isUnused?: () => boolean,
): TunnelEnd {
  type Frame = "open" | "data" | "full" | "credit" | "close" | "ping" | "pong";
  const FRAMES: readonly Frame[] = ["open", "data", "full", "credit", "close", "ping", "pong"];
  /** The frame's kind, its connection and the length of its payload. */
  const HEADER_BYTES = 9;
  /** A sender says "full" after this much and waits for "credit", so that one unread connection holds up no other. */
  const WINDOW_BYTES = 256 * 1024;
  /** A tiny payload takes more memory than its length. */
  const MIN_CHARGE_BYTES = 1024;

  const handlers = new Map<number, (frame: Frame, payload: Buffer) => void>();
  const pings: ((isUnused: boolean) => void)[] = [];
  const unsent: Buffer[] = [];
  let unread: Buffer = Buffer.alloc(0);
  let lastId = 0;

  function send(frame: Frame, id: number, payload: Buffer = Buffer.alloc(0)): void {
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    header.writeUInt8(FRAMES.indexOf(frame));
    header.writeUInt32BE(id, 1);
    header.writeUInt32BE(payload.length, 5);
    // Each write wakes the engine, so the frames of one turn go as one.
    if (unsent.length === 0) setImmediate(() => write(Buffer.concat(unsent.splice(0))));
    unsent.push(header, payload);
  }

  function connection(id: number): Duplex {
    let credit = WINDOW_BYTES;
    let sendRest: (() => void) | undefined;
    let owesCredit = false;

    function sendData(bytes: Buffer, done: () => void): void {
      if (!handlers.has(id) || bytes.length === 0) return done();
      const payload = bytes.subarray(0, credit);
      send("data", id, payload);
      credit -= Math.max(payload.length, MIN_CHARGE_BYTES);
      if (credit > 0) return done();
      send("full", id);
      sendRest = (): void => sendData(bytes.subarray(payload.length), done);
    }

    function resume(): void {
      const rest = sendRest;
      [credit, sendRest] = [WINDOW_BYTES, undefined];
      rest?.();
    }

    const stream = new Stream({
      allowHalfOpen: false,
      read(): void {
        if (owesCredit) send("credit", id);
        owesCredit = false;
      },
      writev: (chunks, done): void =>
        sendData(Buffer.concat(chunks.map(({ chunk }) => chunk as Buffer)), done),
      final(done): void {
        done();
        stream.destroy();
      },
      destroy(error, done): void {
        if (handlers.delete(id)) send("close", id);
        done(error);
      },
    });
    handlers.set(id, (frame, payload) => {
      // A slice would keep other connections' bytes alive.
      if (frame === "data") stream.push(Buffer.from(payload));
      else if (frame === "credit") resume();
      else if (frame === "full") {
        owesCredit = stream.readableLength >= stream.readableHighWaterMark;
        if (!owesCredit) send("credit", id);
      } else {
        handlers.delete(id);
        stream.push(null);
        resume();
      }
    });
    return stream;
  }

  return {
    feed(bytes): void {
      unread = unread.length > 0 ? Buffer.concat([unread, bytes]) : bytes;
      while (unread.length >= HEADER_BYTES) {
        const frame = FRAMES[unread.readUInt8()];
        const id = unread.readUInt32BE(1);
        const length = unread.readUInt32BE(5);
        if (!frame || length > WINDOW_BYTES) throw new Error("it wrote something other than a frame");
        if (unread.length < HEADER_BYTES + length) return;
        const payload = unread.subarray(HEADER_BYTES, HEADER_BYTES + length);
        unread = unread.subarray(HEADER_BYTES + length);
        if (frame === "open") accept(connection(id));
        else if (frame === "ping") send("pong", isUnused?.() ? 1 : 0);
        else if (frame === "pong") pings.shift()?.(id === 1);
        else handlers.get(id)?.(frame, payload);
      }
    },
    open(): Duplex {
      send("open", ++lastId);
      return connection(lastId);
    },
    ping(): Promise<boolean> {
      send("ping", 0);
      return new Promise((resolve) => pings.push(resolve));
    },
  };
}
