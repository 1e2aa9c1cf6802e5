import { type Json, UserError, asText, isRecord, listSome } from "@evalfarm/util";
import { stringify } from "smol-toml";
import * as z from "zod";
import { namesIn } from "../prompts/template.ts";
import { distinctNames } from "../results/distinct-names.ts";
import { valueAt } from "../value-at.ts";
import { GraderList } from "./assertions.ts";
import { render, toTemplate, withVariables } from "./nunjucks.ts";
import { type SourcePrompt, isSingleTurn, readPrompts } from "./prompts.ts";
import { type SourceProvider, readProviders } from "./providers.ts";
import { Source, type Mapping, Unsupported } from "./source.ts";
import { type ExpandedTest, readTests } from "./tests.ts";

export interface ConvertedEval {
  /** By path. The config is eval.toml. */
  files: Record<string, string>;
  cases: number;
  /** What was not carried over or works differently, and the prompts, providers or tests that it affects. */
  notes: { what: string; where: string[] }[];
}

const part = z.custom<Json>().optional();
const configSchema = z.looseObject({
  prompts: part,
  providers: part,
  targets: part,
  tests: part,
  scenarios: part,
  defaultTest: part,
  evaluateOptions: z.looseObject({ repeat: z.int().positive().optional() }).default({}),
});
/** Keys that change no result. */
const INERT_KEYS = [
  "$schema",
  "description",
  "tags",
  "metadata",
  "sharing",
  "outputPath",
  "writeLatestResults",
  "assertionTemplates",
  "maxConcurrency",
  "showProgressBar",
  "cache",
];

/** A prompt or a provider, as the keys of `run` that it sets. */
interface Choice {
  name: string;
  values: Record<string, string | number>;
}

/** Writes each prompt's and provider's files into `files`. */
function choicesOf(
  prompts: readonly SourcePrompt[],
  providers: readonly SourceProvider[],
  files: Record<string, string>,
): [Choice[], Choice[]] {
  const distinct = distinctNames();
  const add = (stem: string, extension: string, text: string): string => {
    const safe = stem
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]+/gu, "-")
      .slice(0, 60);
    const name = distinct(safe).replace(" #", "_") + extension;
    files[`workspace/${name}`] = `${text}\n`;
    return name;
  };
  const ofPrompt = (prompt: SourcePrompt): Choice => {
    const { name, messages } = prompt;
    const written = isSingleTurn(prompt)
      ? messages.map(({ role, content }) => [
          role,
          add(role === "user" ? name : `${name} ${role}`, ".md", toTemplate(content)),
        ])
      : [["user", add(name, ".md", "{input}")]];
    return { name, values: Object.fromEntries(written) as Choice["values"] };
  };
  const ofProvider = ({ label, settings, files: own }: SourceProvider): Choice => {
    const written = Object.entries(own).map(
      ([key, json]) => [key, add(key, ".json", JSON.stringify(json, null, 2))] as const,
    );
    return { name: label ?? settings.model, values: { ...settings, ...Object.fromEntries(written) } };
  };
  return [providers.map(ofProvider), prompts.map(ofPrompt)];
}

/** `run`, with a matrix if each of the two lists differs in one key, and otherwise with named variants. */
function runOf(axes: readonly Choice[][]): Mapping {
  const [run, matrix]: [Mapping, Mapping] = [{}, {}];
  let [variants, isMatrix] = [[{ name: "" }] as ({ name: string } & Mapping)[], true];
  for (const choices of axes) {
    const valuesOf = (key: string): (string | number)[] => choices.map(({ values }) => values[key] ?? "");
    const keys = [...new Set(choices.flatMap(({ values }) => Object.keys(values)))];
    const varied = keys.filter((key) => new Set(valuesOf(key)).size > 1);
    for (const key of keys) run[key] = varied.includes(key) ? `{${key}}` : (valuesOf(key)[0] ?? "");
    if (varied.length === 0) continue;
    for (const key of varied) matrix[key] = valuesOf(key);
    isMatrix &&= varied.length === 1 && new Set(valuesOf(varied[0] ?? "")).size === choices.length;
    variants = variants.flatMap((earlier) =>
      choices.map(({ name, values }) => ({
        ...earlier,
        name: earlier.name ? `${earlier.name}, ${name}` : name,
        ...Object.fromEntries(varied.map((key) => [key, values[key] ?? ""])),
      })),
    );
  }
  if (isMatrix) return Object.keys(matrix).length > 0 ? { run, matrix } : { run };
  const distinct = distinctNames();
  return { run, variants: variants.map((variant) => ({ ...variant, name: distinct(variant.name) })) };
}

function isUsed(variable: string, names: readonly string[]): boolean {
  return names.some((name) => name === variable || name.startsWith(`${variable}.`));
}

/** Turns the tests' prefixes and suffixes into two variables around each prompt. */
function withAffixes(
  prompts: readonly SourcePrompt[],
  tests: ExpandedTest[],
): [readonly SourcePrompt[], ExpandedTest[]] {
  const affixed = tests.filter(({ affixes }) => affixes.prefix ?? affixes.suffix);
  if (affixed.length === 0) return [prompts, tests];
  if (prompts.some(({ messages }) => messages.length > 1)) {
    for (const test of affixed) test.dropped = [...test.dropped, "options.prefix or suffix"];
    return [prompts, tests];
  }
  const wrapped = prompts.map(({ name, messages }) => ({
    name,
    messages: messages.map(({ role, content }) => ({ role, content: `{{_prefix}}${content}{{_suffix}}` })),
  }));
  const filled = tests.map((test) => {
    const { vars, affixes } = test;
    const [_prefix, _suffix] = [affixes.prefix, affixes.suffix].map((text) =>
      withVariables(text ?? "", vars),
    );
    return { ...test, vars: { ...vars, _prefix, _suffix } as Mapping };
  });
  return [wrapped, filled];
}

/**
 * Only the variables that the prompts use. Another may be the answer, which a climb's edit could then put in the prompt.
 * @param names those variables.
 */
function inputOf(
  { id, vars }: ExpandedTest,
  [first]: readonly SourcePrompt[],
  names: readonly string[],
  source: Source,
): Json {
  const input = Object.fromEntries(Object.entries(vars).filter(([name]) => isUsed(name, names)));
  for (const name of names) {
    const value = valueAt(vars, name) ?? null;
    if (value === null && name.includes(".")) throw new Unsupported(`it has no \`${name}\``);
    if (value === null) {
      input[name] = "";
      source.note(`The variable \`${name}\` is not set, so it is empty`, id);
    } else if (typeof value === "object") source.note(`The variable \`${name}\` is sent as JSON`, id);
  }
  if (!first || isSingleTurn(first)) return input;
  return first.messages.map(({ role, content }) => ({ role, content: render(content, vars) }));
}

/** Turns a promptfoo config into the files of an eval. It runs none of the config's code. */
export async function convertPromptfoo(path: string): Promise<ConvertedEval> {
  const source = new Source(path);
  const notes = (): ConvertedEval["notes"] =>
    [...source.notes].map(([what, where]) => ({ what, where: [...where] }));
  function requireSome<Item>(noun: string, items: Item[]): [Item, ...Item[]] {
    const [first, ...others] = items;
    if (first !== undefined) return [first, ...others];
    const reasons = notes().flatMap(({ what, where }) =>
      what.startsWith("Left out") ? `${what}: ${listSome(where, 3)}. ` : [],
    );
    throw new UserError(
      `${path} has no ${noun} that can be carried over. ${reasons.join("")}To run promptfoo itself under evalfarm, use --kind suite.`,
    );
  }

  const written = await source.readConfig();
  if (!isRecord(written)) {
    throw new UserError(`${path} is not a promptfoo config, which has prompts, providers and tests.`);
  }
  const config = source.parse(configSchema, written, "its top level");
  const { repeat: repeats = 1, ...options } = config.evaluateOptions;
  for (const key of Object.keys({ ...config, ...options })) {
    if (!Object.hasOwn(configSchema.shape, key) && !INERT_KEYS.includes(key)) {
      source.note(`Dropped the config's \`${key}\``);
    }
  }
  const plain = requireSome("prompt", await readPrompts(config.prompts ?? "{{prompt}}", source));
  const providers = requireSome(
    "provider",
    await readProviders(config.providers ?? config.targets ?? [], source),
  );
  const [prompts, tests] = withAffixes(plain, await readTests(config, source));

  const used = prompts.flatMap(({ messages }) =>
    messages.flatMap(({ content }) => namesIn(toTemplate(content))),
  );
  const names = [...new Set(used.flatMap((name) => /^input\.(.+)/.exec(name)?.[1] ?? []))];
  const graders = new GraderList(source, providers[0].settings.upstream);
  const cases: Json[] = [];
  for (const test of tests) {
    const { id, metadata } = test;
    const converted = await source.attempt("Left out a test", id, async () => {
      const input = inputOf(test, prompts, names, source);
      const others = Object.entries(test.vars).filter(([name]) => !isUsed(name, names));
      return [
        {
          id,
          input,
          ...(await graders.cellsOf(test)),
          ...(others.length > 0 && { vars: Object.fromEntries(others) }),
          ...(Object.keys(metadata).length > 0 && { metadata }),
        },
      ];
    });
    cases.push(...converted);
  }

  const files = {
    "eval.toml": "",
    "cases.jsonl": requireSome("test", cases)
      .map((item) => `${asText(item)}\n`)
      .join(""),
  };
  const run = runOf(choicesOf(prompts, providers, files));
  files["eval.toml"] = stringify({
    workspace: "workspace",
    cases: "cases.jsonl",
    repeats,
    ...run,
    graders: graders.tables,
  });
  for (const { label, settings } of providers) {
    if (settings["temperature"] !== undefined && settings["max_tokens"] !== undefined) continue;
    source.note(
      "An unset temperature or max_tokens is the server's, where promptfoo often sends 0 and 1024",
      label ?? settings.model,
    );
  }
  source.note(
    "Checks ignore the spaces around an output, and `equals` and `is-json` accept one in a code fence",
  );
  return { files, cases: cases.length, notes: notes() };
}
