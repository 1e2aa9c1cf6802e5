import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type RunFilter, listRuns, runEntrySchema, trendOf } from "@evalfarm/protocol";
import { findRunFolders } from "@evalfarm/run-folder";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { backUp } from "./backup.ts";
import { openStore } from "./store.ts";

function released() {
  const root = mkdtempSync(join(tmpdir(), "runs-test-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const archive = join(import.meta.dirname, "../../../../test/released/0.1.0.tar.gz");
  execFileSync("tar", ["--extract", "--file", archive], { cwd: root });
  return root;
}

function opened(root: string) {
  const store = openStore(join(root, "store"));
  onTestFinished(() => store.close());
  return store;
}

test("a store of format 1 can be backed up as it is, and its runs get a name and the scores of their folders", async () => {
  const root = released();
  expect(await backUp(join(root, "store"), join(root, ".backup"))).toMatchObject({ runs: 3 });
  const { runs } = opened(root);
  const listed = runs.list({ limit: 10 }, null).runs.map((entry) => runEntrySchema.parse(entry));
  const [waiting, climb, sweep] = listed;

  const { origin } = runs.find(sweep.id)!.spec;
  expect(sweep).toMatchObject({ config: origin.name, branch: null, labels: {}, status: "complete" });
  expect(origin.root.split("/")).toContain(sweep.name);
  const { variants } = JSON.parse(readFileSync(join(root, "farm-sweep/summary.json"), "utf8"));
  expect(sweep.scores).toMatchObject(
    variants.map(({ name, pass_rate, interval_95 }) => ({ variant: name, score: pass_rate, interval_95 })),
  );
  expect(waiting).toMatchObject({ status: "running", scores: [] });

  const folders = await findRunFolders(root);
  expect(folders).toHaveLength(3);
  expect(folders.find(({ id }) => id === sweep.id)).toMatchObject({ command: "sweep", scores: sweep.scores });
  expect(folders.find(({ id }) => id === climb.id)?.scores).toMatchObject([{ score: climb.scores[0].score }]);
});

test("the store and a list in memory find the same runs, page by page", () => {
  const { runs } = opened(released());
  const template = runs.find(runs.list({ command: "sweep", status: "complete", limit: 1 }, null).runs[0].id)!;
  const names = ["triage", "Übersetzung", "100%_x"];
  for (let n = 0; n < 60; n += 1) {
    const labels = { team: `t${n % 2}`, ...(n % 5 === 0 && { note: 'a="b" c' }) };
    const branch = ["main", "fix/x", null, "main"][n % 4];
    const provenance = {
      name: names[n % 3],
      branch,
      commit: `c0ffee${n}`,
      dirty: false,
      labels,
      actor: "Zoë",
    };
    const id = `${String(n).padStart(8, "0")}-0000-4000-8000-000000000000`;
    runs.save({
      owner: { project: n % 7 ? "a" : "b", user: "ci" },
      revision: 1,
      spec: { ...template.spec, provenance },
      state: { ...template.state, id, status: n % 11 ? "complete" : "incomplete" },
    });
  }
  const all = runs.list({ limit: 100 }, null).runs.reverse();
  function pages(list: (filter: RunFilter) => ReturnType<typeof runs.list>, filter: RunFilter) {
    const found = [list(filter)];
    while (found.at(-1)!.next) found.push(list({ ...filter, before: found.at(-1)!.next! }));
    return found.map((page) => page.runs.map(({ id }) => Number(id.slice(0, 8))));
  }
  const stored = (filter: RunFilter) => runs.list(filter, null);

  expect(pages(stored, { text: "ÜBERS zoë", label: ['note=a="b" c'], limit: 3 })).toEqual([
    [55, 40, 25],
    [10],
  ]);
  expect(pages(stored, { text: "%_", branch: "fix/x", limit: 5 })).toEqual([[53, 41, 29, 17, 5]]);
  expect(runs.list({ limit: 100 }, []).runs).toEqual([]);
  const filters = fc.record(
    {
      limit: fc.integer({ min: 1, max: 30 }),
      name: fc.constantFrom(...names, ""),
      branch: fc.constantFrom("main", "fix/x"),
      label: fc.constantFrom("team=t0", ["team=t1", 'note=a="b" c'], "team=t", ""),
      text: fc.constantFrom("c0ffee1", "MAIN ci", " ", "'"),
      status: fc.constantFrom("complete", "incomplete"),
      prefix: fc.constantFrom("0000001", "0"),
    },
    { requiredKeys: ["limit"] },
  );
  fc.assert(
    fc.property(filters, (filter) => {
      expect(pages(stored, filter)).toEqual(pages((given) => listRuns(all, given), filter));
    }),
    { seed: 1 },
  );

  const trend = trendOf({ name: "triage", branch: "main", limit: 3 }, (filter) => runs.list(filter, ["b"]));
  expect(trend.variants.map(({ points }) => points.length)).toEqual([]);

  const { variants } = trendOf({ name: "triage", branch: "main", limit: 3 }, stored);
  expect(variants.map(({ variant }) => variant)).toEqual(template.spec.variants.map(({ name }) => name));
  expect(variants[0].points.map(({ commit }) => commit)).toEqual(["c0ffee39", "c0ffee48", "c0ffee51"]);
});
