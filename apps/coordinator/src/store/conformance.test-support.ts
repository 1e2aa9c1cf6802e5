import { execFileSync } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import {
  type Case,
  type JobKey,
  type JobKind,
  type JobResult,
  type RunFilter,
  type RunListing,
  listRuns,
} from "@evalfarm/protocol";
import { hashOf } from "@evalfarm/workspace";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import type { Scope, StoredAttempt } from "./attempts.ts";
import type { StoredRun } from "./runs.ts";
import { type Store, openStore } from "./store.ts";

/** Text that JSON escapes, that Postgres cannot hold, and that looks like both. */
const AWKWARD = 'a NUL \0, half a pair \ud83d, a whole one 😀, \\u0000 and "quotes"';

/** A folder with what release 0.1.0 stored. */
export function releasedFolder(): string {
  const root = mkdtempSync(join(tmpdir(), "released-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const archive = join(import.meta.dirname, "../../../../test/released/0.1.0.tar.gz");
  execFileSync("tar", ["--extract", "--file", archive], { cwd: root });
  return root;
}

let sweep: Promise<StoredRun> | undefined;

async function releasedSweep(): Promise<StoredRun> {
  const store = await openStore(join(releasedFolder(), "store"));
  const { runs } = await store.runs.list({ command: "sweep", status: "complete", limit: 1 }, null);
  return (await store.runs.find(runs[0]?.id ?? "").finally(() => store.close())) as StoredRun;
}

/** A new run with a real spec and state. */
export async function runningSweep(): Promise<StoredRun> {
  const template = await (sweep ??= releasedSweep());
  return { ...template, state: { ...template.state, id: randomUUID(), status: "running" } };
}

export function all<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  return Readable.from(items).toArray();
}

const graded = (pass: boolean): JobResult => ({
  kind: "grade",
  checks: { grader: { pass, reason: AWKWARD } },
  log: null,
});
const attemptOf = (repeat: number, status = "passed"): StoredAttempt =>
  ({ repeat, status, message: AWKWARD }) as StoredAttempt;

interface Fixture extends Pick<Store, "runs" | "cases" | "results" | "attempts" | "calls"> {
  store: Store;
  stored: StoredRun;
  run: string;
  scope: Scope;
  key: (item: number) => JobKey;
  deliver: (
    item: number,
    result: JobResult,
    kind?: JobKind,
    execution?: string,
  ) => Promise<boolean | undefined>;
}

/** The tests that every kind of store must pass. `open` gives an empty one. */
export function describeStore(name: string, open: () => Promise<Store>): void {
  async function withRun(): Promise<Fixture> {
    const [store, stored] = [await open(), await runningSweep()];
    onTestFinished(() => store.close());
    const run = stored.state.id;
    await store.runs.save(stored);
    const scope = { run, measurement: "main", version: "01", variant: "v" };
    const key = (item: number): JobKey => ({ ...scope, item, repeat: 1 });
    const deliver: Fixture["deliver"] = async (item, result, kind = "grade", id = randomUUID()) => {
      const execution = { id, duration_ms: 10 * item, model_ms: 0, limiter_ms: 0 };
      const delivery = { kind, key: key(item), worker: "w", execution, result, work: `${item}` };
      return (await store.results.accept([delivery as never]))[0];
    };
    return { ...store, store, stored, run, scope, key, deliver };
  }

  describe(`a store on ${name}`, () => {
    test("accepts only the first result for a job, and a resume clears only the errors", async () => {
      const { results, runs, run, key, deliver } = await withRun();
      expect(await Promise.all([deliver(0, graded(false)), deliver(0, graded(true))])).toEqual([true, false]);
      expect(await deliver(1, { kind: "error", message: "engine", halts: false, log: null })).toBe(true);
      expect(await deliver(1, graded(true))).toBe(false);
      await results.clearForResume(run);
      expect([await deliver(0, graded(true)), await deliver(1, graded(true))]).toEqual([false, true]);
      expect([await results.find("grade", key(0)), await results.find("grade", key(1))]).toEqual([
        graded(false),
        graded(true),
      ]);

      await results.forgetWork("grade", key(0));
      expect((await all(results.reusableOf(run))).map(({ work }) => work)).toEqual(["1"]);
      await results.redoAttemptOnResume(key(1));
      await results.clearForResume(run);
      expect(await results.find("grade", key(1))).toBeUndefined();
      await results.redoOnResume(key(0), "grade");
      await results.clearForResume(run);
      expect(await results.find("grade", key(0))).toBeUndefined();
      await runs.markDeleted(run);
      expect(await deliver(2, graded(true))).toBe(false);
    });

    test("commits a transaction whole or not at all, and one that fails takes no other with it", async () => {
      const { store } = await withRun();
      const set = (setting: string): { name: string; text: string; values: string[] } => ({
        name: "set",
        text: "INSERT INTO settings VALUES (?, 'x')",
        values: [setting],
      });
      const broken = { text: "INSERT INTO settings VALUES ('b', NULL)" };
      const outcomes = await Promise.allSettled(
        [[broken, set("a")], [set("c"), broken], [set("d")]].map((each) => store.db.commit(each)),
      );
      expect(outcomes.map(({ status }) => status)).toEqual(["rejected", "rejected", "fulfilled"]);
      expect(await store.db.rows({ text: "SELECT name FROM settings WHERE value = 'x'" })).toEqual([
        { name: "d" },
      ]);
      expect(await store.settings.secret()).toBe(await store.settings.secret());
    });

    test("reads the fields of cases, whatever text they hold", async () => {
      const { cases, run } = await withRun();
      const items = [
        { id: "a?", input: AWKWARD, split: "tuning", timeout_seconds: 9 },
        { id: "\\u0000", input: "", split: "tuning", timeout_seconds: 10.5, image: "b" },
        { id: "7", input: "", split: "sealed", image: "B" },
      ] as Case[];
      await cases.add(
        run,
        items.map((item, position) => ({ position, item })),
      );
      expect(await cases.all(run)).toEqual(items);
      expect(await cases.withId(run, "\\u0000")).toEqual([{ position: 1, item: items[1] }]);
      expect([await cases.count(run), await cases.countIn(run, "tuning")]).toEqual([3, 2]);
      expect(await cases.imagesOf(run)).toEqual({ named: ["B", "b"], hasOthers: true });
      expect(await cases.maxTimeoutSeconds(run)).toBe(10.5);
    });

    test("replaces only an attempt that is an error, and reopens those over their limit", async () => {
      const { attempts, cases, run, scope } = await withRun();
      const record = (position: number, status: string): Promise<boolean> =>
        attempts.record(scope, position, attemptOf(1, status));
      expect(await Promise.all([record(0, "error"), record(0, "failed"), record(0, "passed")])).toEqual([
        true,
        true,
        false,
      ]);
      await cases.add(run, [{ position: 0, item: { id: "x" } as Case }]);
      expect(await attempts.firstWith(scope, "x", "failed")).toEqual(attemptOf(1, "failed"));

      await record(1, "over_limit");
      expect([await attempts.hasOverLimit(run), await attempts.settledIn(scope)(1, 1)]).toEqual([true, true]);
      await attempts.reopenOverLimit(run);
      expect([await attempts.hasOverLimit(run), await attempts.settledIn(scope)(1, 1)]).toEqual([
        false,
        false,
      ]);
      expect(await attempts.find(scope, 1, 1)).toEqual({
        ...attemptOf(1, "error"),
        stop_reason: "over_limit",
      });

      for (const variant of ["é", "V", "v2", "_"]) {
        await attempts.record({ ...scope, variant }, 0, attemptOf(1));
      }
      expect((await attempts.scopes(run)).map(({ variant }) => variant)).toEqual(["V", "_", "v", "v2", "é"]);
    });

    test("gives each case all its attempts, wherever a reader's page ends, and purges them with their run", async () => {
      const { attempts, runs, run, scope } = await withRun();
      const repeats = [3, 0, 197, 1, 450, 0, 0, 2].map((length) =>
        Array.from({ length }, (_, at) => attemptOf(at + 1)),
      );
      await attempts.replaceAll(
        scope,
        repeats.flatMap((own, position) => own.map((attempt) => ({ position, attempt }))),
      );
      for (const readers of [1, 50, 1000]) {
        const ofCase = attempts.readerOf(scope, readers);
        for (const [position, own] of repeats.entries()) expect(await ofCase(position)).toEqual(own);
      }
      while (await runs.purgeBatch(run));
      expect([await attempts.countInRun(run), await runs.isTaken(run)]).toEqual([0, false]);
    });

    test("finds chosen cases and settled attempts across pages", async () => {
      const { attempts, cases, run, scope } = await withRun();
      const positions = Array.from({ length: 450 }, (_, position) => position);
      const even = positions.filter((position) => position % 2 === 0);
      await cases.add(
        run,
        positions.map((position) => ({ position, item: { id: `${position}` } as Case })),
      );
      const read: number[] = [];
      for await (const { item } of cases.inOrder(run, even.slice(25))) read.push(Number(item.id));
      expect(read).toEqual(even.slice(25));

      await attempts.replaceAll(
        scope,
        positions.map((position) => ({ position, attempt: attemptOf(2, position % 2 ? "error" : "failed") })),
      );
      const isSettled = attempts.settledIn(scope);
      const settled: number[][] = [[], [], []];
      for (const [index, found] of settled.entries()) {
        for (const position of positions) if (await isSettled(position, index + 1)) found.push(position);
      }
      expect(settled).toEqual([[], even, []]);
    });

    test("counts each call once, for the part of the run that made it", async () => {
      const { calls, run, key, deliver } = await withRun();
      async function call(item: number, execution: string, cost_usd: number | null): Promise<void> {
        const [id, charge] = [randomUUID(), { tokens: 3_000_000_000, model: "m\0", cost_usd: 5 }];
        const reservation = { id, kind: "run", key: key(item), execution, upstream: "u", ...charge };
        for (let times = 0; times < 2; times += 1) await calls.open(reservation as never);
        if (cost_usd === null) return;
        const settlement = {
          id,
          charge: { ...charge, cost_usd, estimated: false, wasted: false },
          pause_ms: 0,
        };
        expect([await calls.settle(settlement), await calls.settle(settlement)]).toEqual([true, false]);
      }
      const [kept, stopped] = [randomUUID(), randomUUID()];
      for (let times = 0; times < 20; times += 1) await call(1, kept, 0.1);
      await call(2, stopped, 3);
      await call(1, randomUUID(), null);
      await deliver(1, { kind: "run", failure: null } as JobResult, "run", kept);
      await deliver(2, { kind: "run", failure: { status: "over_limit" } } as JobResult, "run", stopped);

      expect(await calls.spendOf(run)).toMatchObject({
        calls: 22,
        estimated_calls: 1,
        tokens: 66_000_000_000,
        cost_usd: 10,
        parts: { app: { calls: 21, cost_usd: 5 }, retries: { calls: 1, cost_usd: 5 } },
      });
      expect(await calls.closedSpend(run)).toMatchObject({ calls: 21, spent_usd: 5 });
      expect(await calls.mostByFinishedAttempt(run)).toMatchObject({ calls: 20, cost_usd: 2 });
      expect(await calls.averagesOf(run)).toEqual([
        { kind: "run", variant: "v", jobs: 2, duration_ms: 15, cost_usd: 2.5 },
      ]);
      expect((await all(calls.entriesOf(run))).map(({ cost_usd }) => cost_usd).slice(-3)).toEqual([
        0.1, 3, 5,
      ]);
      expect(await calls.stillOpen()).toMatchObject([{ run, cost_usd: 5 }]);
    });

    test("keeps builds and labels whose names are too long for an index", async () => {
      const { store, run } = await withRun();
      const { builds, gradeLabels } = store;
      const long = randomBytes(4000).toString("hex");
      const build = { context: hashOf(""), dockerfile: "Dockerfile", args: { LIST: long } };
      const pin = { kind: "host", python: null, node: null } as const;
      await builds.save("p", build, pin);
      const other = { ...build, args: { LIST: `${long}0` } };
      expect([await builds.find("p", build), await builds.find("p", other)]).toEqual([pin, undefined]);
      const label = { case_id: long, repeat: 1 };
      for (const note of ["first", "last"]) await gradeLabels.record(run, { ...label, note } as never);
      expect(await gradeLabels.ofRun(run)).toEqual([{ ...label, note: "last" }]);
    });

    test("keeps a run from any leader but its own, and reads its overview", async () => {
      const { runs, stored, run } = await withRun();
      const changed = {
        ...stored,
        revision: 9,
        spec: { ...stored.spec, budget_usd: 0.1 },
        state: { ...stored.state, refusal: "no" },
      };
      expect(await runs.save({ ...changed, leader: 7 })).toBe(false);
      expect(await runs.find(run)).toEqual(stored);
      expect(await runs.save(changed)).toBe(true);
      expect([await runs.budgetOf(run), await runs.budgetOf(randomUUID())]).toEqual([0.1, 0]);
      expect(await runs.overviewOf(run)).toMatchObject({
        revision: 9,
        budget_usd: 0.1,
        refusal: "no",
        calls: stored.state.spend?.calls ?? 0,
        variants: stored.spec.variants.map((variant) => variant.name),
      });
    });

    test("finds the same runs as a list in memory, page by page", async () => {
      const { runs, stored, run } = await withRun();
      await runs.markDeleted(run);
      const names = ["triage", "Übersetzung", "100%_x"] as const;
      for (let n = 0; n < 60; n += 1) {
        const labels = { "team.a": `t${n % 2}`, ...(n % 5 === 0 && { note: 'a="b" c' }) };
        const branch = ["main", "fix/x", null, "main"][n % 4] ?? null;
        const provenance = {
          name: names[n % 3] ?? "",
          branch,
          commit: `c0ffee${n}`,
          dirty: false,
          labels,
          actor: "Zoë",
        };
        const id = `${String(n).padStart(8, "0")}-0000-4000-8000-000000000000`;
        await runs.save({
          owner: { project: n % 7 ? "a" : "b", user: "ci" },
          revision: 1,
          spec: { ...stored.spec, provenance },
          state: { ...stored.state, id, status: n % 11 ? "complete" : "incomplete" },
        });
      }
      const entries = (await runs.list({ limit: 100 }, null)).runs.reverse();
      async function pages(
        list: (filter: RunFilter) => RunListing | Promise<RunListing>,
        filter: RunFilter,
      ): Promise<number[][]> {
        const { runs: page, next } = await list(filter);
        const rest = next ? await pages(list, { ...filter, before: next }) : [];
        return [page.map(({ id }) => Number(id.slice(0, 8))), ...rest];
      }
      const inStore = (filter: RunFilter): Promise<RunListing> => runs.list(filter, null);

      expect(await pages(inStore, { text: "ÜBERS zoë", label: ['note=a="b" c'], limit: 3 })).toEqual([
        [55, 40, 25],
        [10],
      ]);
      expect(await pages(inStore, { text: "%_", branch: "fix/x", limit: 5 })).toEqual([[53, 41, 29, 17, 5]]);
      expect((await runs.list({ limit: 100 }, [])).runs).toEqual([]);
      expect(await pages((filter) => runs.list(filter, ["b"]), { name: "triage", limit: 9 })).toEqual([
        [42, 21, 0],
      ]);
      expect(await runs.filterChoices("triage", ["b"])).toEqual({
        names: ["100%_x", "Übersetzung", "triage"],
        branches: ["fix/x", "main"],
      });
      const filters = fc.record(
        {
          limit: fc.integer({ min: 1, max: 30 }),
          name: fc.constantFrom(...names, ""),
          branch: fc.constantFrom("main", "fix/x"),
          label: fc.constantFrom<string | string[]>(
            "team.a=t0",
            ["team.a=t1", 'note=a="b" c'],
            "team.a=t",
            'te"am=t0',
            "note",
            "",
          ),
          text: fc.constantFrom("c0ffee1", "MAIN ci", " ", "'"),
          status: fc.constantFrom("complete", "incomplete"),
          prefix: fc.constantFrom("0000001", "0"),
        },
        { requiredKeys: ["limit"] },
      );
      const agree = fc.asyncProperty(filters, async (filter) => {
        expect(await pages(inStore, filter)).toEqual(
          await pages((given) => listRuns(entries, given), filter),
        );
      });
      await fc.assert(agree, { seed: 1 });
    });

    test("lists tokens in the order of their creation, and forgets a revoked one at once", async () => {
      const { tokens } = (await withRun()).store;
      const made = [];
      for (const user of ["c", "a", "b"]) {
        made.push(await tokens.createToken({ name: user, role: "viewer", projects: ["p"] }));
      }
      await tokens.revokeToken(made[0]?.id ?? "");
      expect((await tokens.listTokens()).map((token) => [token.name, token.revoked_at !== null])).toEqual([
        ["c", true],
        ["a", false],
        ["b", false],
      ]);
      const found = await Promise.all(made.map(({ secret }) => tokens.findActive(hashOf(secret))));
      expect(found.map((token) => token?.name)).toEqual([undefined, "a", "b"]);
    });
  });
}
