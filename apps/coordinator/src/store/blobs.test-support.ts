import { randomBytes, randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { MIB } from "@evalfarm/util";
import { hashOf } from "@evalfarm/workspace";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { MissingObjectError } from "../objects/object-store.ts";
import type { BlobCopy } from "./blob-index.ts";
import { keyOf } from "./blobs.ts";
import { all, runningSweep } from "./conformance.test-support.ts";
import { Janitor } from "./janitor.ts";
import type { Store } from "./store.ts";

const TOMORROW = "9999";
const NEVER = new AbortController().signal;

/** The tests that every place for blobs must pass. `open` gives one empty store, as two coordinators see it. */
export function describeBlobs(name: string, open: () => Promise<[Store, Store]>): void {
  async function opened(): Promise<[Store, Store]> {
    const stores = await open();
    for (const store of new Set(stores)) onTestFinished(() => store.close());
    return stores;
  }

  async function newRun({ runs }: Store): Promise<string> {
    const run = await runningSweep();
    await runs.save(run);
    return run.state.id;
  }

  const copiesIn = ({ blobs }: Store): Promise<BlobCopy[]> => all(blobs.index.copies());
  const sizesOf = ({ blobs }: Store, copies: BlobCopy[]): Promise<unknown[]> =>
    Promise.all(copies.map((copy) => blobs.objects.sizeOf(keyOf(copy))));

  describe(`blobs in ${name}`, () => {
    test.for([0, 5, 8 * MIB, 17 * MIB])(
      "an object of %d bytes comes back whole until it is removed",
      async (size) => {
        const [
          {
            blobs: { objects },
          },
        ] = await opened();
        const content = randomBytes(size);
        await objects.put("a/b", [content.subarray(0, 3), content.subarray(3)]);
        expect([hashOf(await buffer(objects.get("a/b"))), await objects.sizeOf("a/b")]).toEqual([
          hashOf(content),
          size,
        ]);
        await objects.remove("a/b");
        await objects.remove("a/b");
        await expect(buffer(objects.get("a/b"))).rejects.toThrow(MissingObjectError);
        expect(await objects.sizeOf("a/b")).toBeNull();
      },
    );

    test.for([1, 9 * MIB])(
      "an upload of %d bytes that does not match its hash stores nothing",
      async (size) => {
        const [store] = await opened();
        const { blobs } = store;
        const [owner, hash] = [{ project: "p", run: await newRun(store) }, hashOf("real")];
        await expect(blobs.receive(owner, hash, [Buffer.alloc(size)])).rejects.toThrow("changed");
        expect(await blobs.index.missing("p", [hash])).toEqual([hash]);
        expect(await sizesOf(store, await copiesIn(store))).toEqual([null]);

        await blobs.ofProject("p").write("real");
        await expect(blobs.receive(owner, hash, [Buffer.alloc(size)])).rejects.toThrow("changed");
        expect(await blobs.index.isUsedBy(owner.run, hash)).toBe(false);
        await expect(blobs.ofProject("other").read(hash)).rejects.toThrow("has no blob");
      },
    );

    test("a blob is kept once, until the last run that uses it is deleted", async () => {
      const [store] = await opened();
      const [first, second] = [await newRun(store), await newRun(store)];
      const write = (run: string): Promise<string> => store.blobs.ofRun(run, "p").write("shared");
      const [hash] = await Promise.all([write(first), write(first), write(second)]);
      const copies = await copiesIn(store);
      expect(await sizesOf(store, copies)).toEqual([6]);
      expect(await store.blobs.index.release(second)).toBe(false);

      await new Janitor(store).delete(first);
      expect(String(await store.blobs.ofProject("p").read(hash))).toBe("shared");
      await new Janitor(store).delete(second);
      expect([await copiesIn(store), await sizesOf(store, copies)]).toEqual([[], [null]]);
      expect(await store.blobs.index.retain(first, "p", [hash])).toBe(false);
    });

    test("an old upload is removed unless a run uses it, and so is one that never ended", async () => {
      const [store] = await opened();
      const { blobs } = store;
      const unused = await blobs.ofProject("p").write("unused");
      const used = await blobs.ofRun(await newRun(store), "p").write("used");
      const broken = { project: "p", hash: used, copy: "broken" };
      await blobs.index.addPending(broken, null, new Date().toISOString());
      await blobs.objects.put(keyOf(broken), [Buffer.from("us")]);
      const copies = await copiesIn(store);
      const sizesAfterCleaning = async (before: string): Promise<unknown[]> => {
        await blobs.index.markAbandoned(before);
        await blobs.removeMarked(NEVER);
        return (await sizesOf(store, copies)).filter(Boolean).toSorted((a, b) => Number(a) - Number(b));
      };
      expect(await sizesAfterCleaning("2000")).toEqual([2, 4, 6]);
      expect(await sizesAfterCleaning(TOMORROW)).toEqual([4]);
      expect(await blobs.index.missing("p", [used, unused])).toEqual([unused]);
    });

    test("a removal that arrives late does not hit a blob that was written again", async () => {
      const [store, other] = await opened();
      const [old, live] = [await newRun(store), await newRun(store)];
      const hash = await store.blobs.ofRun(old, "p").write("content");
      const { objects } = store.blobs;
      const remove = objects.remove.bind(objects);
      const paused = vi.spyOn(objects, "remove").mockImplementationOnce(async (key) => {
        expect(await other.blobs.index.retain(live, "p", [hash])).toBe(false);
        await other.blobs.ofRun(live, "p").write("content");
        await remove(key);
      });
      await new Janitor(store).delete(old);
      expect([paused.mock.calls.length, String(await other.blobs.ofProject("p").read(hash))]).toEqual([
        1,
        "content",
      ]);
    });

    test("a blob that one coordinator retains while another releases it is never lost", async () => {
      const [store, other] = await opened();
      const hashes = Array.from({ length: 200 }, (_, index) => hashOf(`${index}`));
      const text = "INSERT INTO blobs VALUES ('p', ?, '', 'stored', 0, '')";
      await store.db.commit(hashes.map((hash) => ({ text, values: [hash] })));
      for (let round = 0; round < 10; round++) {
        const [released, retaining] = [randomUUID(), randomUUID()];
        await store.db.commit([
          { text: "DELETE FROM blob_uses" },
          { text: "UPDATE blobs SET state = 'stored'" },
        ]);
        await store.blobs.index.retain(released, "p", hashes);
        const [, isRetained] = await Promise.all([
          store.blobs.index.release(released),
          other.blobs.index.retain(retaining, "p", hashes),
        ]);
        expect(await store.blobs.index.missing("p", hashes)).toHaveLength(isRetained ? 0 : hashes.length);
      }
    });

    test("a blob whose bytes are gone is asked for again", async () => {
      const [store] = await opened();
      const blobs = store.blobs.ofRun(await newRun(store), "p");
      const hash = await blobs.write("content");
      for (const copy of await copiesIn(store)) await store.blobs.objects.remove(keyOf(copy));
      await expect(blobs.read(hash)).rejects.toThrow("Submit the run again");
      expect(await store.blobs.index.missing("p", [hash])).toEqual([hash]);
      await blobs.write("content");
      expect(String(await blobs.read(hash))).toBe("content");
    });
  });
}
