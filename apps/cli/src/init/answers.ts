import { createInterface } from "node:readline/promises";
import { guessColumns } from "@evalfarm/formats";
import type { Columns } from "@evalfarm/protocol";
import { PROVIDERS } from "@evalfarm/providers";
import { UserError } from "@evalfarm/util";
import type { ColumnFlags } from "../commands/review-inputs.ts";

export const KINDS = {
  classification: "one label for each input",
  rubric: "an open answer, judged against a list of statements",
  coding: "a change to a repository, judged by tests",
  suite: "a test suite that you already have",
} as const;
export type Kind = keyof typeof KINDS;

const STAND_IN = "none";

export interface InitFlags extends ColumnFlags {
  from?: string;
  kind?: Kind;
  cases?: string;
  model?: string;
  app?: boolean;
  judgeModel?: string;
  upstream: string;
  json?: boolean;
}

export interface Answers extends Omit<InitFlags, keyof ColumnFlags> {
  kind: Kind;
  columns: Columns;
}

/** Repeats the question until `accept` returns a value. Without a terminal, throws `errorMessage`, or if that is null takes an empty answer. */
type Ask = <Value>(
  question: string,
  errorMessage: string | null,
  accept: (answer: string) => Value | undefined,
) => Promise<Value>;

async function columnsOf(path: string, kind: Kind, flags: ColumnFlags, ask: Ask): Promise<Columns> {
  const chosen = { input: flags.inputColumn, expected: flags.expectedColumn };
  const { columns, found, missing } = await guessColumns(path, chosen);
  for (const field of missing) {
    if (field === "expected" && kind !== "classification") continue;
    const listed = found.slice(0, 20).join(", ");
    columns[field] = await ask(
      `Which column holds the ${field === "input" ? field : "expected answer"}? (${listed})`,
      `${path} has no \`${field}\` column among ${listed}. Name it with --${field}-column.`,
      (answer) => found.find((name) => name.toLowerCase() === answer.toLowerCase()),
    );
  }
  return columns;
}

/** Whether the eval can be a prompt, with no app. */
export function takesPrompt(kind: Kind): boolean {
  return kind === "classification" || kind === "rubric";
}

/** With `--kind` there is none, since scripts rely on that to get an eval that needs no key. */
function defaultModel({ kind: given, app, upstream }: InitFlags, kind: Kind): string | undefined {
  return given || app || !takesPrompt(kind) ? STAND_IN : PROVIDERS.get(upstream)?.suggestedModels?.app;
}

async function gather(flags: InitFlags, ask: Ask): Promise<Answers> {
  const kinds = Object.keys(KINDS) as Kind[];
  const menu = kinds.map((name, index) => `  ${index + 1}. ${name}: ${KINDS[name]}`).join("\n");
  const kind =
    flags.kind ??
    (await ask(
      `What kind of eval?\n${menu}\nIts number or name, or nothing for 1:`,
      null,
      (answer) => kinds[Number(answer || 1) - 1] ?? kinds.find((name) => name === answer),
    ));
  // A user who passes --kind is using flags, and is asked no optional questions.
  const optional = async (question: string): Promise<string | undefined> =>
    flags.kind || kind === "suite" ? undefined : (await ask(question, null, (answer) => answer)) || undefined;
  const cases = flags.cases ?? (await optional("Your case file, or nothing for a few examples:"));
  const usual = defaultModel(flags, kind);
  const question = `The model to try, or "${STAND_IN}" for a stand-in that calls none${usual ? ` [${usual}]` : ""}:`;
  const named = flags.model ?? (await optional(question)) ?? usual;
  if (named === undefined) throw new UserError(`Name a model that ${flags.upstream} serves with --model.`);
  const model = named === STAND_IN ? undefined : named;
  if (kind === "suite" && (cases ?? model)) {
    throw new UserError("A suite brings its own cases and model. Leave out --cases and --model.");
  }
  const columns = cases === undefined ? {} : await columnsOf(cases, kind, flags, ask);
  return { ...flags, kind, cases, model, columns };
}

/** Takes the settings from the flags, and on a terminal asks for those that are missing. */
export async function answersFor(flags: InitFlags): Promise<Answers> {
  if (!process.stdin.isTTY) {
    return gather(flags, (_question, errorMessage, accept) => {
      const value = errorMessage === null ? accept("") : undefined;
      return value === undefined ? Promise.reject(new UserError(errorMessage ?? "")) : Promise.resolve(value);
    });
  }
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const lines = terminal[Symbol.asyncIterator]();
  const ask: Ask = async (question, _errorMessage, accept) => {
    for (;;) {
      terminal.setPrompt(`${question} `);
      terminal.prompt();
      const line = await lines.next();
      if (line.done) throw new UserError("Nothing was written.");
      const value = accept(line.value.trim());
      if (value !== undefined) return value;
    }
  };
  return gather(flags, ask).finally(() => {
    terminal.close();
    // A prompt after the end of input resumes stdin, which would keep the process from exiting.
    process.stdin.pause();
  });
}
