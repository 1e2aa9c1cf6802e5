import { appendFile, cp, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, extname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { readCases } from "@evalfarm/formats";
import type { Case } from "@evalfarm/protocol";
import { PROVIDERS } from "@evalfarm/providers";
import { UserError, asText, pluralize, shellQuote } from "@evalfarm/util";
import { requireEmptyFolder } from "@evalfarm/run-folder";
import { describeColumns } from "../commands/review-inputs.ts";
import { jsonSchemaOf } from "../commands/schema.ts";
import { Output } from "../terminal/output.ts";
import { type Answers, type InitFlags, answersFor, takesPrompt } from "./answers.ts";
import { initFromPromptfoo } from "./from-promptfoo.ts";

/** The templates are installed next to `dist/`, where this code runs from. */
const TEMPLATES = fileURLToPath(new URL("../templates", import.meta.url));
const MAX_LABELS = 1000;
const SCHEMA_FILE = "eval.schema.json";

/** Quotes text for TOML, whose basic strings have the same syntax as JSON strings. */
function toml(text: string): string {
  return JSON.stringify(text);
}

/** Warnings about fields that this kind of eval needs to be useful, and that no case has. */
function warningsFor(cases: readonly Case[], kind: Answers["kind"]): string[] {
  if (kind === "rubric" && cases.every(({ expected }) => expected === undefined)) {
    return [
      "No case has an expected answer, so the judge gets no reference. If a column holds one, set expected under [columns] in the config.",
    ];
  }
  if (kind === "coding" && cases.every(({ grader_files }) => grader_files === undefined)) {
    return [
      "No case has grader_files, so there are no tests yet, and every attempt would fail. Add that column, or put tests in grader/tests/.",
    ];
  }
  return [];
}

function labelsOf(cases: readonly Case[], path: string): string[] {
  const unlabelled = cases.find(({ expected }) => asText(expected ?? "").trim() === "");
  if (unlabelled) {
    throw new UserError(
      `${path}: case "${unlabelled.id}", whose input starts ${JSON.stringify(asText(unlabelled.input).slice(0, 80))}, has no label. Give it one, or delete it.`,
    );
  }
  const labels = [...new Set(cases.map(({ expected = "" }) => asText(expected).trim()))].sort();
  if (labels.length <= MAX_LABELS && labels.every((label) => !label.includes("\n"))) return labels;
  throw new UserError(
    `The ${labels.length} different answers in ${path} are too many or too long to be labels. Name another --expected-column, or try --kind rubric.`,
  );
}

/** Without a model to send it to, the prompt needs an app to stand in for one. */
function isPromptOnly({ kind, model, app }: Answers): boolean {
  return takesPrompt(kind) && model !== undefined && !app;
}

function fillIn(template: string, answers: Answers): string {
  const { kind, cases, columns, model, judgeModel, upstream } = answers;
  const mapped = Object.entries(columns).flatMap(([field, column]) =>
    column === undefined ? [] : `${field} = ${toml(column)}`,
  );
  const suggested = PROVIDERS.get(upstream)?.suggestedModels;
  const judge = judgeModel ?? suggested?.judge;
  if (kind === "rubric" && judge === undefined) {
    throw new UserError(`Name the judge that ${upstream} serves with --judge-model.`);
  }
  const upstreams = model
    ? `upstreams = [${toml(upstream)}]`
    : `# To try a model, name it under [matrix], and uncomment this:\n# upstreams = [${toml(upstream)}]`;
  const form: Record<string, string> = isPromptOnly(answers)
    ? { run: `{ model = "{model}", upstream = ${toml(upstream)}, system = "prompt.md" }` }
    : {
        run: '["{python}", "app.py", "{model}"]',
        stand_in: '. "none" is a stand-in that calls no model',
        sandbox: `\n[sandbox]\n${upstreams}\n`,
      };
  const values: Record<string, string> = {
    ...form,
    cases: toml(`cases${cases === undefined ? ".jsonl" : extname(cases)}`),
    columns: mapped.length === 0 ? "" : `\n[columns]\n${mapped.join("\n")}\n`,
    model: toml(model ?? "none"),
    proposer: toml(judge ?? model ?? "MODEL"),
    judge: toml(judge ?? ""),
    upstream: toml(upstream),
    upstreams,
    example_model: suggested?.app ?? "its name",
  };
  return template.replace(/%(\w+)%/g, (_, name: string) => values[name] ?? "");
}

/** Leaves only the prompt, with the labels that the app would have added to it. */
async function removeApp(workspace: string): Promise<void> {
  const labels = await readFile(join(workspace, "labels.txt"), "utf8").catch(() => null);
  if (labels !== null) await appendFile(join(workspace, "prompt.md"), `\n${labels}`);
  for (const name of ["app.py", "model.py", "labels.txt"]) await rm(join(workspace, name), { force: true });
}

async function writeConfig(folder: string, config: string): Promise<void> {
  await writeFile(join(folder, "eval.toml"), `#:schema ./${SCHEMA_FILE}\n${config}`);
  await writeFile(join(folder, SCHEMA_FILE), jsonSchemaOf("eval"));
}

/** Writes nothing until the user's cases have been read and validated. */
export async function initCommand(folder: string, flags: InitFlags): Promise<void> {
  await requireEmptyFolder(folder).catch(() =>
    Promise.reject(new UserError(`${folder} is not an empty folder. Choose a new one.`)),
  );
  if (flags.from !== undefined) {
    return initFromPromptfoo(folder, flags.from, flags, (config) => writeConfig(folder, config));
  }
  const answers = await answersFor(flags);
  const { kind, cases: source, columns } = answers;
  const template = join(TEMPLATES, kind);
  const config = fillIn(await readFile(join(template, "eval.toml"), "utf8"), answers);
  const cases = source === undefined ? null : await readCases(source, columns);
  const labels = cases && source && kind === "classification" ? labelsOf(cases, source) : null;
  const folders = new Set(
    cases?.flatMap(({ files, grader_files }) => [files ?? [], grader_files ?? []].flat()),
  );
  const outside = [...folders].find((path) => !resolve(folder, path).startsWith(`${resolve(folder)}/`));
  if (outside) {
    throw new UserError(
      `${source} names the folder ${outside}, which is outside the case file's own folder. Move it there.`,
    );
  }

  await cp(template, folder, { recursive: true });
  if (kind !== "suite") await cp(join(TEMPLATES, "model.py"), join(folder, "workspace/model.py"));
  await writeConfig(folder, config);
  if (source !== undefined) {
    for (const example of ["cases.jsonl", "tasks"]) {
      await rm(join(folder, example), { recursive: true, force: true });
    }
    await writeFile(join(folder, `cases${extname(source)}`), await readFile(source));
    for (const path of folders) {
      await cp(resolve(dirname(source), path), resolve(folder, path), { recursive: true });
    }
  }
  if (labels) await writeFile(join(folder, "workspace/labels.txt"), `${labels.join("\n")}\n`);
  if (isPromptOnly(answers)) await removeApp(join(folder, "workspace"));

  const output = new Output(flags);
  const path = join(folder, "eval.toml");
  const size = [cases && pluralize(cases.length, "case"), labels && pluralize(labels.length, "label")]
    .filter(Boolean)
    .join(" and ");
  for (const note of [...describeColumns(columns), ...(cases ? warningsFor(cases, kind) : [])]) {
    output.note(note);
  }
  output.result(`Wrote ${path}${size && `, with ${size}`}. Next:`);
  if (kind !== "suite") output.result(`  evalfarm review-inputs ${shellQuote(path)} --output runs/inputs`);
  output.result(`  evalfarm sweep ${shellQuote(path)} --output runs/baseline`);
  if (answers.model ?? kind === "rubric") {
    output.note(
      `It calls ${answers.upstream}, so set its key first. budget_usd in the config caps each run.`,
    );
  }
  output.document({ config: path, kind, cases: cases?.length ?? null, labels: labels?.length ?? null });
}
