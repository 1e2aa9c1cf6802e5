import { changeOf, diffVariants, healthOfResults, pairUp, tallyCase } from "@evalfarm/decision";
import { onSameChecks } from "@evalfarm/decision/tallies";
import { SKIPPED, rulesSchema, statusOf } from "@evalfarm/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { previewOf } from "../../pages/previews.ts";
import { diffPage } from "../../pages/review-pages.ts";
import { CaseIndex } from "../case-index.ts";
import { filterCases } from "./filter.ts";

const COLUMNS = ["before", "after"];
const PAIR = { against: "before", column: "after" };
const NO_NOTES = { split: null, manifest: null, exclude: [] };
const REST = {
  message: null,
  output: "",
  calls: [],
  cost_usd: null,
  usage: null,
  duration_ms: null,
  model: null,
};

const check = (extra: object) => fc.constantFrom(true, true, false, null).map((pass) => ({ pass, ...extra }));
const graded = fc
  .record({ a: check({ weight: 3 }), b: check({}), c: check({ required: true }) }, { requiredKeys: [] })
  .map((checks) => ({ status: statusOf(checks), checks, stop_reason: null }));
const attempt = fc.oneof(
  { weight: 8, arbitrary: graded },
  fc.constant({ status: "crashed", checks: {}, stop_reason: null }),
  fc.constant({ status: "error", checks: {}, stop_reason: SKIPPED }),
);
const cell = fc.array(attempt, { minLength: 1, maxLength: 3 });
const tables = fc.array(fc.tuple(cell, cell), { minLength: 1, maxLength: 8 });

/** As a suite of tests, which no share of errors makes too few to compare. */
function resultsOf(table) {
  const cases = table.map((_, n) => ({ id: `t${n}`, input: `t${n}`, fields: {} }));
  const index = new CaseIndex();
  const results = COLUMNS.map((name, side) => {
    const attempts = new Map();
    for (const [n, { id }] of cases.entries()) {
      const own = table[n][side].map((one, at) => ({ ...REST, ...one, case_id: id, repeat: at + 1 }));
      attempts.set(id, own);
      index.add(own.map((one) => previewOf({ ...one, split: null, input: id }, name, "")));
    }
    return { name, format: "evalfarm", fromSuite: true, incomplete: null, cases, attempts };
  });
  const listed = (filter, counting?) => filterCases(index.rows.values(), COLUMNS, filter, counting).length;
  return { results, listed };
}

test("the cases that rose, fell or were paired are as many as the change counts", () => {
  const property = fc.property(tables, fc.boolean(), (table, fromSuite) => {
    const { results, listed } = resultsOf(table);
    const [before, after] = results.map(({ cases, attempts }) =>
      cases.map((item) => tallyCase(item, attempts.get(item.id))),
    );
    const { rose, fell, cases } = changeOf(
      pairUp(before, fromSuite ? onSameChecks(before, after, "edit") : after),
    );
    const counts = ["rose", "fell", "paired"].map((show) => listed({ ...PAIR, show }, { fromSuite }));
    expect(counts).toEqual([rose, fell, cases]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a diff's counts list their own cases, for the score and for each check", () => {
  const passing = [{ status: "passed", checks: { a: { pass: true } }, stop_reason: null }];
  const property = fc.property(tables, (table) => {
    const { results, listed } = resultsOf([[passing, passing], ...table]);
    const [baseline, current] = results;
    const { diff, moved } = diffVariants(
      [{ name: "", baseline, current }],
      [],
      NO_NOTES,
      rulesSchema.parse({}),
    );
    const { counting } = diffPage(diff, COLUMNS, moved());
    for (const { kind: by, name, rose, fell } of [diff.comparison, ...diff.slices]) {
      if (rose + fell === 0) continue;
      const counts = ["rose", "fell"].map((show) => listed({ ...PAIR, by, name, show }, counting));
      expect(counts).toEqual([rose, fell]);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test("a health check's counts of checks list a case whose attempt as a whole says otherwise", () => {
  const mixed = [
    {
      status: "failed",
      checks: { a: { pass: true }, b: { pass: false }, c: { pass: null } },
      stop_reason: null,
    },
  ];
  const { results, listed } = resultsOf([[mixed, mixed]]);
  const { runs } = healthOfResults(results, NO_NOTES, null, {
    ordered: false,
    min_effect: null,
    saturation: 1,
  });
  expect(runs[0].checks).toEqual({ passed: 1, failed: 1, unassessed: 1 });
  const presets = ["passing_check", "failing", "unassessed_check"];
  expect(presets.map((show) => listed({ column: "before", show }))).toEqual([1, 1, 1]);
});
