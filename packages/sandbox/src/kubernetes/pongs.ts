import { KIB } from "@evalfarm/util";
import type { WebSocket } from "ws";

/** Load balancers drop idle connections. */
const PING_EVERY_MS = 20_000;
const MAX_MISSED = 2;
/** This much input fits in a container's pipe, whether or not anything reads it. */
const PIPE_BYTES = 32 * KIB;

/**
 * Pings a socket until it closes, and calls `onSilent` if it stops answering. A pong waits behind input and output that
 * nothing has read, so silence then means nothing.
 * @returns a function that resolves at the next pong, or at once if none can be expected.
 */
export function watchPongs(
  socket: WebSocket,
  sentBytes: () => number,
  onSilent: () => void,
): () => Promise<void> {
  let missed = 0;
  // Each ping carries the count of the bytes before it.
  let deliveredBytes = 0;
  const isHeldUp = (): boolean => socket.isPaused || sentBytes() > Math.max(PIPE_BYTES, deliveredBytes);
  const ping = (): void => {
    if (socket.readyState === socket.OPEN) socket.ping(`${sentBytes()}`);
  };
  const timer = setInterval(() => {
    missed = isHeldUp() ? 0 : missed + 1;
    if (missed > MAX_MISSED) onSilent();
    else ping();
  }, PING_EVERY_MS);
  socket.on("pong", (count) => ([missed, deliveredBytes] = [0, Number(count.toString()) || 0]));
  socket.on("message", () => (missed = 0));
  socket.on("close", () => clearInterval(timer));
  return () =>
    new Promise((resolve) => {
      if (isHeldUp()) return resolve();
      socket.once("pong", () => resolve());
      ping();
    });
}
