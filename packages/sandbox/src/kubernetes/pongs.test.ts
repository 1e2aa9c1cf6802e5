import { EventEmitter } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { watchPongs } from "./pongs.ts";

test.for([
  ["that answers", { answers: Infinity, sent: 0, isPaused: false }, false],
  ["that never answers", { answers: 0, sent: 100, isPaused: false }, true],
  ["that falls silent after taking much input", { answers: 1, sent: 1e6, isPaused: false }, true],
  ["whose input is unread", { answers: 0, sent: 1e6, isPaused: false }, false],
  ["whose output is unread", { answers: 0, sent: 0, isPaused: true }, false],
] as const)("a stream %s", ([, { answers, sent, isPaused }, isDead]) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  let pings = 0;
  const ping = (count: string) => pings++ < answers && socket.emit("pong", Buffer.from(count));
  const socket: EventEmitter = Object.assign(new EventEmitter(), { isPaused, ping });
  const onSilent = vi.fn();
  watchPongs(socket as never, () => sent, onSilent);
  vi.advanceTimersByTime(200_000);
  expect(onSilent.mock.calls.length > 0).toBe(isDead);
});
