import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "libsql";
import { expect, onTestFinished, test } from "vitest";
import { describeStore } from "./conformance.test-support.ts";
import { MIGRATIONS } from "./migrations.ts";
import { SqliteDatabase } from "./sqlite.ts";
import { openStore } from "./store.ts";

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), "store-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

describeStore("SQLite", () => openStore(newFolder()));

async function twoConnections() {
  const folder = newFolder();
  const db = await SqliteDatabase.open(folder, "owner", ["CREATE TABLE notes (text TEXT)"]);
  const other = new Database(join(folder, "store.db"));
  onTestFinished(() => (other.close(), db.close()));
  return { db, other };
}

test("after a write that found the store busy, later writes are committed", async () => {
  const { db, other } = await twoConnections();
  const add = (...notes: string[]) =>
    db.commit(notes.map((note) => ({ name: "add", text: "INSERT INTO notes VALUES (?)", values: [note] })));
  await db.row({ text: "PRAGMA busy_timeout = 0" });
  other.exec("BEGIN IMMEDIATE");
  await expect(add("refused")).rejects.toThrow("locked");
  other.exec("COMMIT");

  const stored = () => other.prepare("SELECT text FROM notes").pluck().all();
  await add("alone");
  expect(stored()).toEqual(["alone"]);
  await add("first", "second");
  expect(stored()).toEqual(["alone", "first", "second"]);
});

test.for(["row", "rows"] as const)(
  "a query that failed can run again with other values, through %s",
  async (method) => {
    const { db } = await twoConnections();
    const read = (text: string) =>
      db[method]({ name: "read", text: "SELECT json(?) AS value", values: [text] });
    await expect(read("{")).rejects.toThrow("malformed JSON");
    expect([await read("1")].flat()).toMatchObject([{ value: "1" }]);
  },
);

test("a store of a newer format is refused", async () => {
  const folder = newFolder();
  await (await openStore(folder)).close();
  new Database(join(folder, "store.db")).exec("PRAGMA user_version = 99");
  await expect(openStore(folder)).rejects.toThrow(/format 99.*Upgrade evalfarm/);
});

test("migrations run once each, keep what was stored, and leave no trace where one fails", async () => {
  const folder = newFolder();
  const store = await openStore(folder);
  const { id } = await store.tokens.createToken({ name: "first", role: "admin", projects: [] });
  const migrations = [...MIGRATIONS, "ALTER TABLE tokens ADD COLUMN note TEXT DEFAULT 'kept'"];
  await expect(SqliteDatabase.open(folder, "guest", migrations)).rejects.toThrow("Another evalfarm process");
  await store.close();

  await expect(SqliteDatabase.open(folder, "owner", [...migrations, "NONSENSE"])).rejects.toThrow("NONSENSE");
  await (await openStore(folder)).close();
  for (const mode of ["guest", "owner"] as const) {
    const db = await SqliteDatabase.open(folder, mode, migrations);
    expect(await db.rows({ text: "SELECT id, note FROM tokens" })).toEqual([{ id, note: "kept" }]);
    await db.close();
  }
  await expect(openStore(folder)).rejects.toThrow("Upgrade evalfarm");
});

test("a store that has lost its database, or part of it, is refused", async () => {
  const folder = newFolder();
  const store = await openStore(folder);
  await store.blobs.ofProject("p").write("kept");
  await store.close();
  const damaged = newFolder();
  writeFileSync(
    join(damaged, "store.db"),
    readFileSync(join(folder, "store.db")).fill(0, 5 * 4096, 6 * 4096),
  );
  await expect(openStore(damaged).then((opened) => opened.db.check?.())).rejects.toThrow(/damaged|malformed/);
  rmSync(join(folder, "store.db"));
  await expect(openStore(folder)).rejects.toThrow("store.db is gone");
});
