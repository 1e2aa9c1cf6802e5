import { LeakDetector } from "@evalfarm/decision";
import { relativePathSchema } from "@evalfarm/protocol";
import { globMatcher, objectsWith, plainGlob } from "@evalfarm/util";
import * as z from "zod";
import type { Brief } from "./brief.ts";
import type { TextFiles } from "./files.ts";

const proposalSchema = z.object({
  hypothesis: z.string().trim().min(1),
  edits: z.array(z.object({ path: z.string(), old: z.string(), new: z.string() })),
});
type Edit = z.infer<typeof proposalSchema>["edits"][number];

export interface ProposedEdit {
  hypothesis: string;
  files: TextFiles;
}

/** The message is sent back to the model, so that it can correct its reply. */
export class InvalidReply extends Error {
  override readonly name = "InvalidReply";
}

function proposalIn(reply: string): z.infer<typeof proposalSchema> {
  // Take the last object, since models often write drafts first.
  const found = objectsWith("edits", reply).at(-1)?.value;
  if (!found) {
    throw new InvalidReply('it holds no valid JSON object with a "hypothesis" and a list of "edits"');
  }
  const { data, error } = proposalSchema.safeParse(found);
  if (data) return data;
  const problems = error.issues.slice(0, 3).map(({ path, message }) => `${path.join(".")}: ${message}`);
  throw new InvalidReply(problems.join("; "));
}

function applyEdit(text: string, edit: Edit): string {
  // Models write LF even when the file has CRLF.
  const inFileStyle = (part: string): string =>
    text.includes("\r\n") ? part.replace(/\r?\n/g, "\r\n") : part;
  // The prompt shows every file with a final newline, so match against that.
  const addedNewline = text === "" || text.endsWith("\n") ? "" : inFileStyle("\n");
  const whole = text + addedNewline;
  if (edit.old === "") return whole + inFileStyle(edit.new);
  const parts = whole.split(whole.includes(inFileStyle(edit.old)) ? inFileStyle(edit.old) : edit.old);
  if (parts.length === 2) {
    return parts.join(inFileStyle(edit.new)).replace(/\r?\n$/, (end) => (addedNewline ? "" : end));
  }
  throw new InvalidReply(
    `${JSON.stringify(edit.old.slice(0, 80))} occurs ${parts.length - 1} times in ${edit.path}, and must occur exactly once`,
  );
}

/** Runs the climb's own check for pasted case text here, where the model can retry without costing a step. */
function requireNoPaste(
  before: TextFiles,
  after: TextFiles,
  { failures, passing, paste_min_chars }: Brief,
): void {
  if (paste_min_chars === null) return;
  const cases = [...failures, ...passing].map(({ case_id: id, input, expected }) => ({
    id,
    input,
    expected,
    fields: {},
  }));
  const whole = (files: TextFiles): string => [...files].flat().join("\n");
  const hits = new LeakDetector(cases, paste_min_chars).addedBetween(whole(before), whole(after));
  // An expected answer may be a label that many cases share. Only the climb sees enough cases to tell.
  if (hits.some(({ role }) => role !== "expected")) {
    throw new InvalidReply("it copies the text of a case. State the general rule in your own words");
  }
}

/** @throws InvalidReply if the reply's edits cannot be applied or are not allowed. */
export function readProposal(reply: string, before: TextFiles, brief: Brief): ProposedEdit {
  const { hypothesis, edits } = proposalIn(reply);
  const isAllowed = globMatcher(brief.allow.map(plainGlob));
  const files = new Map(before);
  for (const edit of edits) {
    const path = edit.path.replace(/^(?:\.|\/workspace)\//, "");
    const isNew =
      !brief.files.includes(path) && relativePathSchema.safeParse(path).success && isAllowed(path);
    if (!before.has(path) && !isNew) {
      throw new InvalidReply(`${edit.path} is not a text file that you may edit`);
    }
    files.set(path, applyEdit(files.get(path) ?? "", edit));
  }
  requireNoPaste(before, files, brief);
  return { hypothesis, files };
}
