import { RunGraders } from "@evalfarm/graders";
import { graderSpecSchema } from "@evalfarm/protocol";
import { PROVIDERS } from "@evalfarm/providers";
import { type Json, LIMITS, UserError, asText, isRecord, memoize } from "@evalfarm/util";
import * as z from "zod";
import { GRADINGS } from "../cases/promptfoo-assertions.ts";
import { distinctNames } from "../results/distinct-names.ts";
import { render } from "./nunjucks.ts";
import { readProvider } from "./providers.ts";
import { type Source, type Mapping, Unsupported, isFileReference, parseYaml } from "./source.ts";
import type { ExpandedTest } from "./tests.ts";

/** Marks the cases that lost an assertion, or a key that bears on one. */
const INCOMPLETE_TAG = "incomplete";
const DEFAULT_SIMILARITY = 0.75;
const DEFAULT_EMBEDDINGS = "openai:text-embedding-3-large";
const DRAFT_7 = "http://json-schema.org/draft-07/schema#";
/** Syntax that both RE2 and JavaScript accept, and read differently. */
const OTHER_DIALECT = /(?<!\\)(?:\\\\)*\\[AzQpPa]|\[\[:|\[\^?\]|\(\?[imsU-]+\)/;

/** For each assertion that a model grades, the statement that the judge gets. */
const STATEMENTS = new Map<string, (value: string) => string>([
  ["llm-rubric", String],
  ["grade", String],
  ["model-graded-closedqa", String],
  ["g-eval", String],
  ["factuality", (facts) => `The output does not disagree with these facts: ${facts}`],
  ["model-graded-factuality", (facts) => `The output does not disagree with these facts: ${facts}`],
]);

const assertionSchema = z.looseObject({
  type: z.string(),
  value: z.custom<Json>().optional(),
  weight: z.number().nonnegative().default(1),
  threshold: z.number().optional(),
  metric: z.string().optional(),
  provider: z.custom<Json>().optional(),
  assert: z.array(z.custom<Json>()).default([]),
});
type Assertion = z.infer<typeof assertionSchema>;

/** An assertion as an entry of `[[graders]]`, without its name, and as the value in that grader's column. */
interface Check {
  name: string;
  table: { check: string } & Mapping;
  value: Json;
}

const gradersOf = memoize(
  (check: string) =>
    new RunGraders([
      graderSpecSchema.parse({
        check,
        settings: {},
        program: null,
        model: { model: "m", upstream: "u" },
        grade_twice: 0,
      }),
    ]),
);

/** @throws Unsupported if the grader would refuse the value, as it does a pattern with lookaround. */
async function requireGradable(check: string, value: Json): Promise<void> {
  try {
    await gradersOf(check).prepare({ id: "", input: "", expected: value, fields: { rubric: value } });
  } catch (error) {
    throw error instanceof UserError
      ? new Unsupported(error.message.replace(/^.*?": |\. Its input is ""\.$/g, ""))
      : error;
  }
}

function textCheck(type: string, value: Json): { check?: string; expected?: Json } | undefined {
  if (type === "is-json") {
    const schema = typeof value === "string" ? parseYaml(value, "An is-json schema") : value;
    return GRADINGS.get(type)?.(isRecord(schema) ? { $schema: DRAFT_7, ...schema } : schema);
  }
  if (type === "regex" && OTHER_DIALECT.test(asText(value))) {
    throw new Unsupported("RE2 reads its pattern differently from JavaScript");
  }
  if (value === "" && type !== "equals") throw new Unsupported("it has no value");
  return GRADINGS.get(type)?.(typeof value === "object" ? value : String(value));
}

/** Builds the `[[graders]]` that the tests need. Each has a column, and grades the cases that have a value in it. */
export class GraderList {
  readonly #tables = new Map<string, { name: string } & Mapping>();
  readonly #distinct = distinctNames();
  readonly #source: Source;
  readonly #defaultJudge: Mapping;

  /** @param upstream that of the first provider, whose key the user has. */
  constructor(source: Source, upstream: string) {
    this.#source = source;
    const own = PROVIDERS.get(upstream)?.suggestedModels ? upstream : "openai";
    this.#defaultJudge = { model: PROVIDERS.get(own)?.suggestedModels?.judge ?? "", upstream: own };
  }

  get tables(): Mapping[] {
    return [...this.#tables.values()];
  }

  /** A test's cells in the graders' columns, and its tags. */
  async cellsOf(test: ExpandedTest): Promise<Mapping> {
    const checks: Check[] = [];
    let isComplete = test.dropped.length === 0;
    for (const key of test.dropped) {
      const effect = key === "threshold" ? ", so that it passes only if all its assertions do" : "";
      this.#source.note(`Dropped the test's \`${key}\`${effect}`, test.id);
    }
    const pending = [...test.assert];
    for (const written of pending) {
      const [followed] = await this.#source.attempt("Dropped an assertion", test.id, async () => [
        await this.#source.follow(written),
      ]);
      const assertion =
        followed === undefined
          ? null
          : this.#source.parse(assertionSchema, followed, `an assertion of ${test.id}`);
      if (assertion?.type === "assert-set" && assertion.threshold === undefined && assertion.weight === 1) {
        const { metric } = assertion;
        pending.push(...assertion.assert.map((one) => (metric && isRecord(one) ? { metric, ...one } : one)));
        continue;
      }
      const loss = `Dropped the assertion \`${assertion?.type}\``;
      const found = assertion
        ? await this.#source.attempt(loss, test.id, async () => [await this.#checkOf(assertion, test)])
        : [];
      checks.push(...found);
      isComplete &&= found.length > 0;
    }
    if (checks.length === 0) {
      this.#source.note("No assertion is left, so any output that is not empty passes", test.id);
      checks.push({ name: "not-empty", table: { check: "regex" }, value: "\\S" });
    }
    const cells: Mapping = {};
    const uses = new Map<string, number>();
    for (const { name, table, value } of checks) {
      const kind = JSON.stringify([name, table]);
      const use = (uses.get(kind) ?? 0) + 1;
      uses.set(kind, use);
      cells[this.#columnOf(`${kind}${use}`, name, table)] = value;
    }
    const tags = [test.metadata["tags"] ?? [], isComplete ? [] : INCOMPLETE_TAG].flat();
    return tags.length > 0 ? { ...cells, tags } : cells;
  }

  #columnOf(key: string, stem: string, table: Mapping): string {
    const name = this.#tables.get(key)?.name ?? this.#distinct(stem);
    const column = `assert ${name}`;
    if (this.#tables.set(key, { name, ...table, column }).size <= LIMITS.graders) return column;
    throw new UserError(
      `The tests need over ${LIMITS.graders} graders, one for each type, metric, weight and threshold that they use. Use fewer, or split the config.`,
    );
  }

  async #checkOf(
    { type: given, value = "", weight, threshold, metric, provider, assert: _, ...unread }: Assertion,
    test: ExpandedTest,
  ): Promise<Check> {
    const type = given.replace(/^not-|:cosine$/g, "");
    const [other] = Object.keys(unread);
    const statementOf = STATEMENTS.get(type);
    if (!GRADINGS.has(type) && !statementOf && type !== "similar") {
      throw new Unsupported("no check matches it");
    }
    if (other) throw new Unsupported(`it has \`${other}\``);
    if (weight === 0) throw new Unsupported("with a weight of 0, it always passes");
    const filled = async (one: Json): Promise<Json> =>
      isFileReference(one) ? this.#source.load(one) : typeof one === "string" ? render(one, test.vars) : one;
    const wanted = Array.isArray(value) ? await Promise.all(value.map(filled)) : await filled(value);
    let [table, cell]: [Check["table"], Json] = [{ check: "" }, wanted];
    if (statementOf) {
      this.#source.note(`\`${type}\` is a rubric, which evalfarm's own prompt puts to the judge`);
      const statements = (type === "g-eval" ? [wanted].flat() : [wanted]).map((one) =>
        statementOf(asText(one)),
      );
      const judge = await this.#modelOf(provider ?? test.judge, "text");
      if (!judge) {
        this.#source.note(`The config names no judge, so it is ${asText(this.#defaultJudge["model"] ?? "")}`);
      }
      if (threshold !== undefined) {
        this.#source.note(`Dropped the \`threshold\` of \`${type}\`, whose judge gives no score`, test.id);
      }
      [table, cell] = [{ check: "rubric", ...(judge ?? this.#defaultJudge) }, statements];
    } else if (type === "similar") {
      const shared = asText(test.judge ?? "").includes("embedding") ? test.judge : undefined;
      const model =
        (await this.#modelOf(provider ?? shared, "embedding")) ??
        (await this.#modelOf(DEFAULT_EMBEDDINGS, ""));
      table = { check: "similarity", ...model, threshold: threshold ?? DEFAULT_SIMILARITY };
    } else {
      const { check = "", expected = "" } = textCheck(type, wanted) ?? {};
      [table, cell] = [{ check }, expected];
    }
    await requireGradable(table.check, cell);
    if (given.startsWith("not-")) table["negate"] = true;
    if (weight !== 1) table["weight"] = weight;
    return { name: metric ?? given, table, value: cell };
  }

  /** @param role its key, where a provider is given for each role. */
  async #modelOf(written: unknown, role: string): Promise<Mapping | undefined> {
    const hasRoles = isRecord(written) && ("text" in written || "embedding" in written);
    const chosen = hasRoles ? written[role] : written;
    if (chosen === undefined) return undefined;
    const { settings } = await readProvider(await this.#source.follow(chosen as Json), this.#source);
    return { model: settings.model, upstream: settings.upstream };
  }
}
