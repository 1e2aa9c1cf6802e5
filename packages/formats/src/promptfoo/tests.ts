import { type Json, asText, isRecord } from "@evalfarm/util";
import * as z from "zod";
import { assertionInCell } from "../cases/promptfoo-assertions.ts";
import { checkCount } from "../cases/rows.ts";
import { splitTable } from "../cases/table-header.ts";
import { distinctNames } from "../results/distinct-names.ts";
import { withVariables } from "./nunjucks.ts";
import { type Source, type Mapping, Unsupported, isFileReference, mappingSchema } from "./source.ts";

const testSchema = z.looseObject({
  description: z.coerce.string().optional(),
  vars: z.union([mappingSchema, z.string(), z.array(z.string())]).nullish(),
  assert: z.array(z.custom<Json>()).nullish(),
  metadata: mappingSchema.nullish(),
  options: mappingSchema.nullish(),
});
type WrittenTest = z.infer<typeof testSchema>;

const scenarioSchema = z.object({
  config: z.custom<Json>().default([{}]),
  tests: z.custom<Json>().default([{}]),
});
/** What promptfoo would fill in inside a variable's value. */
const UNFILLED = /\{\{\s*env[.[]|\{%-?\s*(?:if|for|set)\b/;

/** One combination of a test's variables, with `defaultTest` applied. */
export interface ExpandedTest {
  id: string;
  vars: Mapping;
  assert: Json[];
  metadata: Mapping;
  /** The provider that judges its model-graded assertions. */
  judge: Json | undefined;
  /** The texts to put before and after the prompt. */
  affixes: { prefix?: Json; suffix?: Json };
  /** The names of its keys that were dropped. */
  dropped: string[];
}

/** promptfoo's default for `similar` in a table. It is 0.75 elsewhere. */
const CELL_SIMILARITY = 0.8;

function testInRow(row: readonly (readonly [column: string, cell: string])[]): Mapping {
  const [vars, metadata, test]: [Mapping, Mapping, Mapping] = [{}, {}, {}];
  const assert: Mapping[] = [];
  for (const [column, cell] of row) {
    if (column === "") continue;
    if (!column.startsWith("__")) vars[column] = cell;
    else if (cell.trim() === "") continue;
    else if (/^__expected/i.test(column)) {
      const { type, value, threshold = CELL_SIMILARITY } = assertionInCell(cell.trim()) as Mapping;
      assert.push({
        type,
        value,
        ...(asText(type ?? "").endsWith("similar") && { threshold }),
      } as Mapping);
    } else if (column.startsWith("__metadata:")) {
      const [, key = "", isList] = /:(.*?)(\[\])?$/s.exec(column) ?? [];
      metadata[key] = isList
        ? cell.split(/(?<!\\),/).map((entry) => entry.trim().replaceAll("\\,", ","))
        : cell;
    } else test[column.slice(2)] = cell;
  }
  const { metric, prefix, suffix, ...others } = test;
  const options = { ...(prefix && { prefix }), ...(suffix && { suffix }) };
  return {
    ...others,
    vars,
    metadata,
    options,
    assert: assert.map((one) => (metric ? { metric, ...one } : one)),
  };
}

async function testsIn(path: string, source: Source): Promise<Json[]> {
  if (!/\.[ct]sv$/i.test(path)) return [await source.load(path)].flat();
  const { header, body: rows } = splitTable([await source.text(path)], path, "__expected");
  const columns = header?.cells.map((cell) => cell.trim()) ?? [];
  const rowSchema = z
    .array(z.string())
    .length(columns.length, `must have ${columns.length} cells, as the header does`);
  return [...rows].map(({ number, cells }) =>
    testInRow(
      source.parse(rowSchema, cells, `${path}, line ${number}`).map((cell, at) => [columns[at] ?? "", cell]),
    ),
  );
}

async function varsOf({ vars }: WrittenTest, source: Source): Promise<Mapping> {
  if (typeof vars !== "string" && !Array.isArray(vars)) return vars ?? {};
  const merged = {};
  for (const path of [vars].flat()) {
    Object.assign(merged, source.parse(mappingSchema, await source.load(path), path));
  }
  return merged;
}

async function valueOf(value: Json, source: Source): Promise<Json> {
  if (typeof value !== "string") return value;
  if (value.startsWith("package:")) throw new Unsupported("a variable comes from a package");
  if (!isFileReference(value)) return value.replace(/\n$/, "");
  return /\.ya?ml$/.test(value)
    ? JSON.stringify(await source.load(value))
    : (await source.text(value)).trim();
}

/** A list of texts, or a glob, gives a test for each entry. */
async function combinationsOf(vars: Mapping, expands: boolean, source: Source): Promise<Mapping[]> {
  let combinations: Mapping[] = [{}];
  for (const [name, written] of Object.entries(vars)) {
    let choices = expands && Array.isArray(written) && typeof written[0] === "string" ? written : [written];
    if (isFileReference(written)) choices = (await source.expand(written)).map((path) => `file://${path}`);
    checkCount(`The variable "${name}"`, combinations.length * choices.length);
    const values: Json[] = [];
    for (const choice of choices) values.push(await valueOf(choice, source));
    combinations = combinations.flatMap((earlier) => values.map((value) => ({ ...earlier, [name]: value })));
  }
  return combinations.map((all) =>
    Object.fromEntries(Object.entries(all).map(([name, value]) => [name, withVariables(value, all)])),
  );
}

/** The entries of a list in which some may be files, globs or folders of more. */
async function entriesIn(written: Json, source: Source): Promise<Json[]> {
  const listed: Json[][] = [];
  for (const entry of [written].flat()) {
    const reference = isRecord(entry) && "path" in entry ? entry["path"] : entry;
    if (typeof reference !== "string") listed.push([await source.follow(entry)]);
    else {
      const where = reference.replace(/[?#].*/, "");
      for (const path of await source.attempt("Left out tests", where, () => source.expand(reference))) {
        listed.push(await source.attempt("Left out tests", where, () => testsIn(path, source)));
      }
    }
  }
  return listed.flat();
}

/** A scenario runs each of its tests with each of its settings. */
async function testsOfScenarios(written: Json, source: Source): Promise<Json[]> {
  const tests: Json[] = [];
  for (const [index, entry] of (await entriesIn(written, source)).entries()) {
    const where = `scenario ${index + 1}`;
    const scenario = source.parse(scenarioSchema, entry, where);
    const parsed = async (list: Json): Promise<WrittenTest[]> =>
      (await entriesIn(list, source)).map((one) => source.parse(testSchema, one, where));
    const [settings, own] = [await parsed(scenario.config), await parsed(scenario.tests)];
    checkCount("The config", tests.length + settings.length * own.length);
    for (const setting of settings) {
      for (const test of own) {
        const merged = {
          ...setting,
          ...test,
          vars: { ...(await varsOf(setting, source)), ...(await varsOf(test, source)) },
          assert: [...(setting.assert ?? []), ...(test.assert ?? [])],
          metadata: { ...setting.metadata, ...test.metadata },
          options: { ...setting.options, ...test.options },
        };
        tests.push(merged as Json);
      }
    }
  }
  return tests;
}

export async function readTests(
  {
    tests: written,
    scenarios,
    defaultTest: defaults = {},
  }: Partial<Record<"tests" | "scenarios" | "defaultTest", Json>>,
  source: Source,
): Promise<ExpandedTest[]> {
  const listed = [
    ...(await entriesIn(written ?? (scenarios ? [] : {}), source)),
    ...(await testsOfScenarios(scenarios ?? [], source)),
  ];
  const [followed = {}] = await source.attempt("Dropped `defaultTest`", "every test", async () => [
    await source.follow(defaults),
  ]);
  const shared = source.parse(testSchema, followed, "defaultTest");
  const [tests, distinct, sharedVars] = [[] as ExpandedTest[], distinctNames(), await varsOf(shared, source)];
  for (const [index, entry] of listed.entries()) {
    const own = source.parse(testSchema, entry, `test ${index + 1}`);
    const name = own.description?.trim().replace(/\s+/g, " ") || `test-${index + 1}`;
    const unread = Object.keys({ ...shared, ...own }).filter((key) => !Object.hasOwn(testSchema.shape, key));
    const {
      provider: judge,
      disableVarExpansion,
      disableDefaultAsserts,
      prefix,
      suffix,
      ...options
    } = { ...shared.options, ...own.options };
    const test = {
      assert: [...((!disableDefaultAsserts && shared.assert) || []), ...(own.assert ?? [])],
      metadata: { ...shared.metadata, ...own.metadata },
      dropped: [...unread, ...Object.keys(options).map((key) => `options.${key}`)],
      judge,
      affixes: { prefix, suffix },
    };
    const combinations = await source.attempt("Left out a test", name, async () =>
      combinationsOf({ ...sharedVars, ...(await varsOf(own, source)) }, !disableVarExpansion, source),
    );
    if (combinations.some((vars) => UNFILLED.test(asText(vars)))) {
      source.note("A variable has `{{env.…}}` or Nunjucks logic, which is sent as it is written", name);
    }
    for (const vars of combinations) tests.push({ id: distinct(name), vars, ...test });
    checkCount("The config", tests.length);
  }
  return tests;
}
