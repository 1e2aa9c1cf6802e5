import { objectsWith } from "@evalfarm/chat";
import { CaseText } from "@evalfarm/decision";
import { relativePathSchema } from "@evalfarm/protocol";
import { globMatcher, plainGlob } from "@evalfarm/util";
import * as z from "zod";
import type { Brief } from "./brief.ts";
import type { Files } from "./files.ts";

const proposalSchema = z.object({
  hypothesis: z.string().trim().min(1),
  edits: z.array(z.object({ path: z.string(), old: z.string(), new: z.string() })),
});
type Edit = z.infer<typeof proposalSchema>["edits"][number];

export interface Proposal {
  hypothesis: string;
  files: Files;
}

/** A reply that cannot be used. Its message goes back to the model. */
export class Unusable extends Error {
  override readonly name = "Unusable";
}

function proposalIn(reply: string): z.infer<typeof proposalSchema> {
  // Models draft their answer first.
  const found = objectsWith("edits", reply).at(-1)?.value;
  if (!found) throw new Unusable('it holds no valid JSON object with a "hypothesis" and a list of "edits"');
  const { data, error } = proposalSchema.safeParse(found);
  if (data) return data;
  throw new Unusable(
    error.issues
      .slice(0, 3)
      .map(({ path, message }) => `${path.join(".")}: ${message}`)
      .join("; "),
  );
}

function edited(text: string, edit: Edit): string {
  // A model writes bare newlines, whatever the file has.
  const inFileStyle = (part: string): string =>
    text.includes("\r\n") ? part.replace(/\r?\n/g, "\r\n") : part;
  // It is shown every file with a last newline.
  const lacking = text === "" || text.endsWith("\n") ? "" : inFileStyle("\n");
  const whole = text + lacking;
  if (edit.old === "") return whole + inFileStyle(edit.new);
  const parts = whole.split(whole.includes(inFileStyle(edit.old)) ? inFileStyle(edit.old) : edit.old);
  if (parts.length === 2) {
    return parts.join(inFileStyle(edit.new)).replace(/\r?\n$/, (end) => (lacking ? "" : end));
  }
  throw new Unusable(
    `${JSON.stringify(edit.old.slice(0, 80))} stands ${parts.length - 1} times in ${edit.path}, and must stand there exactly once`,
  );
}

/** By the climb's own test, so that no step is lost to it. */
function requireNoPaste(before: Files, after: Files, { failures, paste_min_chars }: Brief): void {
  if (paste_min_chars === null) return;
  const cases = failures.map(({ case_id: id, input, expected }) => ({
    id,
    input,
    expected,
    split: "tuning" as const,
    fields: {},
  }));
  const whole = (files: Files): string => [...files].flat().join("\n");
  const hits = new CaseText(cases, paste_min_chars).addedBetween(whole(before), whole(after));
  // An answer may be a label that many cases share, which only the climb can tell.
  if (hits.some(({ role }) => role !== "expected")) {
    throw new Unusable("it copies the text of a case. State the general rule in your own words");
  }
}

/** @throws Unusable */
export function readProposal(reply: string, before: Files, brief: Brief): Proposal {
  const { hypothesis, edits } = proposalIn(reply);
  const isAllowed = globMatcher(brief.allow.map(plainGlob));
  const files = new Map(before);
  for (const edit of edits) {
    const path = edit.path.replace(/^(?:\.|\/workspace)\//, "");
    const isNew =
      !brief.files.includes(path) && relativePathSchema.safeParse(path).success && isAllowed(path);
    if (!before.has(path) && !isNew) throw new Unusable(`${edit.path} is not a text file that you may edit`);
    files.set(path, edited(files.get(path) ?? "", edit));
  }
  requireNoPaste(before, files, brief);
  return { hypothesis, files };
}
