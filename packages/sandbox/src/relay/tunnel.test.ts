import { once } from "node:events";
import { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { MIB } from "@evalfarm/util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { tunnelEnd } from "./tunnel.ts";

/** Two ends, between which the bytes travel in pieces of this size. */
function tunnel(pieceBytes = MIB) {
  const accepted: Duplex[] = [];
  const carry = (bytes: Buffer, feed: (piece: Buffer) => void) => {
    for (let at = 0; at < bytes.length; at += pieceBytes) feed(bytes.subarray(at, at + pieceBytes));
  };
  const near = tunnelEnd(
    Duplex,
    (bytes) => carry(bytes, far.feed),
    () => {},
  );
  const far = tunnelEnd(
    Duplex,
    (bytes) => carry(bytes, near.feed),
    (connection) => accepted.push(connection),
  );
  return { near, accepted };
}

const textOf = (bytes: Buffer) => bytes.toString("base64");

test("gives each connection its own bytes and then its end, wherever the pieces break", async () => {
  const size = fc.oneof(fc.nat(20), fc.nat(300_000));
  const writes = fc.array(fc.tuple(fc.nat(2), size, fc.uint8Array({ minLength: 1 })), { maxLength: 6 });
  const property = fc.asyncProperty(writes, fc.integer({ min: 1000, max: 70_000 }), async (plan, piece) => {
    const { near, accepted } = tunnel(plan.every(([, bytes]) => bytes < 100) ? (piece % 12) + 1 : piece);
    const opened = [near.open(), near.open(), near.open()];
    const sent: Buffer[][] = [[], [], []];
    for (const [index, bytes, pattern] of plan) {
      sent[index]!.push(Buffer.alloc(bytes, pattern));
      opened[index]!.write(sent[index]!.at(-1));
    }
    for (const connection of opened) connection.end();
    await near.ping();
    const received = await Promise.all(accepted.map((connection) => buffer(connection)));
    expect(received.map(textOf)).toEqual(sent.map((parts) => textOf(Buffer.concat(parts))));
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test("an unread connection holds its sender back, and no other connection", async () => {
  const { near, accepted } = tunnel();
  const [flooding, other] = [near.open(), near.open()];
  flooding.end(Buffer.alloc(8 * MIB));
  other.end("hello");
  for (let turn = 0; turn < 50; turn++) await near.ping();
  expect(String(await buffer(accepted[1]!))).toBe("hello");
  expect(accepted[0]!.readableLength).toBeLessThan(MIB);
  expect((await buffer(accepted[0]!)).length).toBe(8 * MIB);
});

test("a blocked sender is released when the other side closes", async () => {
  const { near, accepted } = tunnel();
  const sender = near.open().resume();
  sender.write(Buffer.alloc(8 * MIB));
  await near.ping();
  accepted[0]!.destroy();
  await once(sender, "close");
  expect(sender.writableLength).toBe(0);
});

test("refuses what is not a frame", () => {
  expect(() => tunnel().near.feed(Buffer.from("Welcome to this image\n"))).toThrow("other than a frame");
});
