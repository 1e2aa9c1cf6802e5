import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, type Socket, connect, createServer } from "node:net";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { describeStore, runningSweep } from "../../apps/coordinator/src/store/conformance.test-support.ts";
import { openStore } from "../../apps/coordinator/src/store/store.ts";
import { type Postgres, startPostgres } from "../support/postgres.ts";

let postgres: Postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.close());

// With a collation such as most servers have, under which text does not sort by its bytes.
const ENGLISH = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'";
describeStore("Postgres", async () => openStore(await postgres.createDatabase(ENGLISH)));

const ADMIN = { name: "ops", role: "admin", projects: [] } as never;

test("stores that open one empty database at once migrate it once, and wait out a crash of the server", async () => {
  const url = await postgres.createDatabase();
  const [first, second] = await Promise.all([openStore(url), openStore(url)]);
  onTestFinished(() => Promise.all([first.close(), second.close()]));
  await first.tokens.createToken(ADMIN);

  await postgres.kill();
  const during = Promise.all([first.tokens.createToken(ADMIN), second.tokens.listTokens()]);
  await postgres.start();
  await during;
  expect(await second.tokens.listTokens()).toHaveLength(2);
});

test("connections that fall silent, as after a failover, are replaced", async () => {
  const url = new URL(await postgres.createDatabase());
  const [port, links] = [Number(url.port), [] as Socket[]];
  const proxy = createServer((client) => {
    const server = connect(port, "127.0.0.1");
    for (const socket of [client, server]) links.push(socket.on("error", () => {}));
    client.pipe(server).pipe(client);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  url.port = `${(proxy.address() as AddressInfo).port}`;
  const store = await openStore(url.href);
  onTestFinished(() => store.close().finally(() => (proxy.close(), links.forEach((link) => link.destroy()))));
  await store.tokens.listTokens();

  for (const link of links) link.unpipe();
  await Promise.all([store.tokens.createToken(ADMIN), store.tokens.listTokens()]);
  expect(await store.tokens.listTokens()).toHaveLength(1);
});

test("a run passes to another coordinator only once its leader's lease is revoked, and that one can then write nothing", async () => {
  const url = await postgres.createDatabase();
  const [old, next] = await Promise.all([openStore(url), openStore(url)]);
  onTestFinished(() => Promise.all([old.close(), next.close()]));
  const [oldToken, nextToken] = [await old.leases.acquire(null), await next.leases.acquire(null)];
  const onRevoked = vi.fn();
  old.db.sharing!.fence(oldToken, onRevoked);
  const run = { ...(await runningSweep()), leader: oldToken };
  const { id } = run.state;
  await old.runs.save(run);

  await old.leases.renew(oldToken, 1, "{}");
  expect(await next.leases.revoke(oldToken, 0)).toBe(0);
  expect([await next.leases.runsFor(nextToken), await next.leases.claim(id, nextToken)]).toEqual([[], false]);
  expect(await next.leases.revoke(oldToken, 1)).toBe(1);
  expect([await next.leases.runsFor(nextToken), await next.leases.claim(id, nextToken)]).toEqual([
    [{ id }],
    true,
  ]);

  await expect(old.runs.save({ ...run, revision: 99 })).rejects.toThrow("lost its lease");
  await expect(old.cases.add(id, [{ position: 0, item: {} as never }])).rejects.toThrow("lost its lease");
  expect(onRevoked).toHaveBeenCalled();
  expect([(await next.runs.find(id))!.revision, await next.cases.count(id)]).toEqual([run.revision, 0]);
});

test("a coordinator gives its lease up even while a commit has it locked", async () => {
  const url = await postgres.createDatabase();
  const [own, other] = await Promise.all([openStore(url), openStore(url)]);
  onTestFinished(() => Promise.all([own.close(), other.close()]));
  const token = await own.leases.acquire(null);
  const text = "SELECT pg_sleep(1.5) FROM (SELECT FROM coordinators FOR KEY SHARE) AS held";
  const commit = other.db.rows({ text });
  await own.db.rows({ text: "SELECT pg_sleep(0.5)" });
  expect([await own.leases.release(token), await own.leases.all()]).toEqual([1, []]);
  await commit;
});

test("a variant's name is refused at submission unless Postgres can index it", async () => {
  const store = await openStore(await postgres.createDatabase());
  onTestFinished(() => store.close());
  const { spec, state } = await runningSweep();
  const name = randomBytes(1500).toString("base64");
  store.runs.requireStorable({ ...spec, variants: [{ name, values: {} }] });
  const scope = { run: state.id, measurement: "main", version: "00-baseline", variant: name };
  expect(await store.attempts.record(scope, 0, { repeat: 1, status: "passed" } as never)).toBe(true);
  expect(() => store.runs.requireStorable({ ...spec, variants: [{ name: `${name}x`, values: {} }] })).toThrow(
    "2000 bytes",
  );
});

test("a database that cannot hold the store is refused with the cause, and without the password", async () => {
  const url = await postgres.createDatabase();
  const refusalOf = (location: string) => openStore(location).then(String, (error: Error) => error.message);
  const wrong = await refusalOf(url.replace(/:[^:]+@/, ":not-the-secret@"));
  expect(wrong).toMatch(/127\.0\.0\.1:\d+\/farm\d+ \(password authentication failed/);
  expect(wrong).not.toContain("not-the-secret");
  expect(await refusalOf(`${url}x`)).toContain("does not exist");
  expect(await refusalOf(url.replace(/:[^:]+@/, ":a/secret#@"))).toMatch(/^(?!.*secret).*Percent-encode/);
  expect(await refusalOf(url.replace("postgres", "mysql"))).toBe(
    "--store takes a folder or a postgres:// URL.",
  );
  expect(await refusalOf(`${url}?options=-c%20default_transaction_read_only%3Don`)).toContain("read-only");
  const latin = await postgres.createDatabase("TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'");
  expect(await refusalOf(latin)).toContain("ENCODING 'UTF8'");

  const store = await openStore(url);
  await store.db.commit([{ text: "UPDATE store_format SET version = 99" }]);
  await store.close();
  expect(await refusalOf(url)).toMatch(/format 99.*Upgrade evalfarm/);
});
