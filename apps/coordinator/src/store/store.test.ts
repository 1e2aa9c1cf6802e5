import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { JobResult } from "@evalfarm/protocol";
import Database from "libsql";
import { expect, onTestFinished, test } from "vitest";
import { StoreDatabase } from "./database.ts";
import { MIGRATIONS } from "./schema.ts";
import type { StoredRun } from "./runs.ts";
import { openStore } from "./store.ts";

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), "store-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

const graded = (pass: boolean): JobResult => ({
  kind: "grade",
  checks: { grader: { pass, reason: "a NUL \0 survives" } },
});

test("only the first result for a job is accepted, and a resume clears only the errors", () => {
  const store = openStore(newFolder());
  onTestFinished(() => store.close());
  const run = randomUUID();
  store.runs.save({
    owner: { project: "p", user: "u" },
    revision: 0,
    spec: { origin: { name: "" }, masks: ["/eval"], evaluation: {} },
    state: { id: run, status: "running" },
  } as StoredRun);
  const key = (item: number) => ({ run, measurement: "main", version: "01", variant: "v", item, repeat: 1 });
  const execution = { id: randomUUID(), duration_ms: 1 };
  const deliver = (item: number, result: JobResult) =>
    store.results.accept([{ kind: "grade", key: key(item), worker: "w", execution, result }])[0];

  expect([deliver(0, graded(false)), deliver(0, graded(true))]).toEqual([true, false]);
  expect([deliver(1, { kind: "error", message: "engine" }), deliver(1, graded(true))]).toEqual([true, false]);
  store.results.clearForResume(run);
  expect([deliver(0, graded(true)), deliver(1, graded(true))]).toEqual([false, true]);

  expect([0, 1].map((item) => store.results.find("grade", key(item)))).toEqual([graded(false), graded(true)]);
  expect(
    store.results.accept([
      {
        kind: "grade",
        key: { ...key(0), run: randomUUID() },
        worker: "w",
        execution,
        result: graded(true),
      },
    ]),
  ).toEqual([false]);
});

function twoConnections() {
  const folder = newFolder();
  const [db, other] = (["owner", "guest"] as const).map(
    (mode) => new StoreDatabase(folder, mode, ["CREATE TABLE notes (text TEXT)"]),
  );
  onTestFinished(() => (other.close(), db.close()));
  return { db, other };
}

test("after a write that found the store busy, later writes are committed", () => {
  const { db, other } = twoConnections();
  db.row("PRAGMA busy_timeout = 0");
  other.transaction(() => {
    expect(() => db.change("INSERT INTO notes VALUES ('refused')")).toThrow("locked");
  });

  const add = (text: string) => db.change("INSERT INTO notes VALUES (?)", [text]);
  const stored = () => other.rows<{ text: string }>("SELECT text FROM notes").map(({ text }) => text);
  add("alone");
  expect(stored()).toEqual(["alone"]);
  db.transaction(() => add("in a transaction"));
  expect(stored()).toEqual(["alone", "in a transaction"]);
});

test.for(["row", "rows"] as const)(
  "a query that failed can run again with other values, through %s",
  (method) => {
    const { db } = twoConnections();
    const read = (text: string) => [db[method]("SELECT json(?) AS value", [text])].flat();
    expect(() => read("{")).toThrow("malformed JSON");
    expect(read("1")).toMatchObject([{ value: "1" }]);
  },
);

test("a store of a newer format is refused", () => {
  const folder = newFolder();
  openStore(folder).close();
  new Database(join(folder, "store.db")).exec("PRAGMA user_version = 99");
  expect(() => openStore(folder)).toThrow(/format 99.*Upgrade evalfarm/);
});

test("migrations run once each, keep what was stored, and leave no trace where one fails", () => {
  const folder = newFolder();
  const store = openStore(folder);
  const { id } = store.tokens.createToken({ name: "first", role: "admin", projects: [] });
  const migrations = [...MIGRATIONS, "ALTER TABLE tokens ADD COLUMN note TEXT DEFAULT 'kept'"];
  expect(() => new StoreDatabase(folder, "guest", migrations)).toThrow("Another evalfarm process");
  store.close();

  expect(() => new StoreDatabase(folder, "owner", [...migrations, "NONSENSE"])).toThrow("NONSENSE");
  openStore(folder).close();
  for (const mode of ["guest", "owner"] as const) {
    const db = new StoreDatabase(folder, mode, migrations);
    expect(db.rows("SELECT id, note FROM tokens")).toEqual([{ id, note: "kept" }]);
    db.close();
  }
  expect(() => openStore(folder)).toThrow("Upgrade evalfarm");
});

test("an old upload is removed unless a run uses it", async () => {
  const store = openStore(newFolder());
  onTestFinished(() => store.close());
  const folder = store.blobs.folderOf("p");
  const hashes = [await folder.write("unused"), await store.blobs.ofRun(randomUUID(), "p").write("used")];
  await store.blobs.removeUnused(Date.now() - 60_000);
  expect(hashes.map((hash) => folder.has(hash))).toEqual([true, true]);
  await store.blobs.removeUnused(Date.now() + 60_000);
  expect(hashes.map((hash) => folder.has(hash))).toEqual([false, true]);
});

test("a store that has lost its database, or part of it, is refused", async () => {
  const folder = newFolder();
  const store = openStore(folder);
  await store.blobs.folderOf("p").write("kept");
  store.close();
  const damaged = newFolder();
  writeFileSync(
    join(damaged, "store.db"),
    readFileSync(join(folder, "store.db")).fill(0, 5 * 4096, 6 * 4096),
  );
  expect(() => openStore(damaged).db.check()).toThrow(/damaged|malformed/);
  rmSync(join(folder, "store.db"));
  expect(() => openStore(folder)).toThrow("store.db is gone");
});

test.for([1, 50, 1000])(
  "one of %d readers gives each case all its attempts, wherever a page ends",
  (readers) => {
    const store = openStore(newFolder());
    onTestFinished(() => store.close());
    const scope = { run: randomUUID(), measurement: "main", version: "01", variant: "v" };
    store.runs.save({
      owner: { project: "p", user: "u" },
      revision: 0,
      spec: { origin: { name: "", root: "/" }, masks: [], evaluation: {} },
      state: { id: scope.run, status: "running" },
    } as unknown as StoredRun);
    const counts = [3, 0, 197, 1, 450, 0, 0, 2];
    const repeats = counts.map((length) =>
      Array.from({ length }, (_, at) => ({ repeat: at + 1, status: "passed" })),
    );
    store.attempts.replaceAll(
      scope,
      repeats.flatMap((own, position) => own.map((attempt) => ({ position, attempt: attempt as never }))),
    );
    const ofCase = store.attempts.readerOf(scope, readers);
    expect(counts.map((_, position) => [...ofCase(position)])).toEqual(repeats);
  },
);
