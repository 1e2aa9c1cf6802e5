import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { convertPromptfoo } from "@evalfarm/formats";
import { listSome, pluralize, shellQuote } from "@evalfarm/util";
import { Output } from "../terminal/output.ts";
import type { InitFlags } from "./answers.ts";

const NOTES_FILE = "import-notes.txt";

/** Writes nothing until the whole config has been converted. */
export async function initFromPromptfoo(
  folder: string,
  from: string,
  flags: InitFlags,
  writeConfig: (text: string) => Promise<void>,
): Promise<void> {
  const { files, cases, notes } = await convertPromptfoo(from);
  const { "eval.toml": config = "", ...others } = files;
  const lines = (limit: number): string[] =>
    notes.map(({ what, where }) => `${what}${where.length > 0 ? `: ${listSome(where, limit)}` : ""}.`);
  await mkdir(join(folder, "workspace"), { recursive: true });
  await writeConfig(config);
  for (const [name, text] of Object.entries(others)) await writeFile(join(folder, name), text);
  await writeFile(join(folder, NOTES_FILE), `${lines(Infinity).join("\n")}\n`);

  const [output, path] = [new Output(flags), join(folder, "eval.toml")];
  for (const line of lines(5)) output.note(line);
  output.result(
    `Wrote ${path}, with ${pluralize(cases, "case")}. ${NOTES_FILE} lists all that differs from promptfoo. Next:`,
  );
  output.result(`  evalfarm sweep ${shellQuote(path)} --output runs/baseline`);
  output.document({ config: path, kind: "promptfoo", cases, labels: null, notes });
}
