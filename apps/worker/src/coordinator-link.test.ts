import { ApiRefusal, FarmUnreachableError } from "@evalfarm/protocol";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { CoordinatorLink } from "./coordinator-link.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function connect() {
  const [send, warn] = [vi.fn(async () => {}), vi.fn()];
  const link = new CoordinatorLink({ checkIn: send, logger: { warn } as never, onChange: () => {} });
  return { link, send, warn };
}

test("a worker checks in every second until it closes", async () => {
  const { link, send } = connect();
  await link.open(false);
  await vi.advanceTimersByTimeAsync(2500);
  expect(send).toHaveBeenCalledTimes(3);
  link.close();
  await vi.advanceTimersByTimeAsync(2500);
  expect(send).toHaveBeenCalledTimes(3);
});

test("only a shared farm's worker waits for the coordinator to start, and it logs that once", async () => {
  const { link, send, warn } = connect();
  send.mockRejectedValue(new FarmUnreachableError("down"));
  await expect(link.open(false)).rejects.toThrow("down");
  const opened = link.open(true);
  await vi.advanceTimersByTimeAsync(5000);
  send.mockResolvedValue();
  await vi.advanceTimersByTimeAsync(1000);
  await opened;
  expect([link.isUp, warn.mock.calls.length]).toEqual([true, 1]);
});

test("a revoked token stops the worker, and an outage does not", async () => {
  const { link, send } = connect();
  await link.open(true);
  send.mockRejectedValue(new ApiRefusal(503, "down"));
  await vi.advanceTimersByTimeAsync(1000);
  expect([link.isUp, link.refused.aborted]).toEqual([false, false]);
  send.mockRejectedValue(new ApiRefusal(401, "revoked"));
  await vi.advanceTimersByTimeAsync(1000);
  expect(link.refused.reason).toMatchObject({ message: "revoked" });
});
