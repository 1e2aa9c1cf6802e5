import { setTimeout as sleep } from "node:timers/promises";
import type { JobDelivery } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { createOutbox } from "./outbox.ts";

function outbox() {
  const requests: string[] = [];
  const send = createOutbox({
    deliver: async (deliveries) => {
      requests.push(
        deliveries.map(({ worker, result }) => (result.kind === "error" ? "!" : worker)).join(""),
      );
      if (requests.at(-1)!.includes("x")) throw new Error("too large");
      return deliveries.map(({ worker }) => worker !== "b");
    },
  });
  const deliver = (names: string[], mayLinger = false, duration_ms = 0) =>
    Promise.all(
      names.map((worker) =>
        send({ worker, result: { kind: "run" }, execution: { duration_ms } } as JobDelivery, mayLinger),
      ),
    );
  return { requests, deliver };
}

test("results that finish together share a request, and each gets its own answer", async () => {
  const { requests, deliver } = outbox();
  expect(await deliver(["a", "b", "c"])).toEqual([true, false, true]);
  await deliver(Array(300).fill("a"));
  expect(requests.map(({ length }) => length)).toEqual([3, 256, 44]);
});

test("a rejected result becomes an error, and the rest of its batch is still delivered", async () => {
  const { requests, deliver } = outbox();
  await deliver(["a", "x", "c"]);
  expect(requests).toEqual(["axc", "a", "x", "c", "!"]);
});

test("during a backlog, a short job's result waits for others, and a long job's does not", async () => {
  const { requests, deliver } = outbox();
  const short = deliver(["a"], true);
  await deliver(["c"], true, 5000);
  await Promise.all([short, deliver(["d"], true)]);
  expect(requests).toEqual(["c", "ad"]);
});

test("a result waits for as long as its job took", async () => {
  const { requests, deliver } = outbox();
  await Promise.all([deliver(["a"], true, 300), sleep(120).then(() => deliver(["c"], true, 300))]);
  expect(requests).toEqual(["ac"]);
});
