import * as z from "zod";

const MAX_LABELS = 32;
const MAX_NAME_CHARS = 200;

const lineSchema = z
  .string()
  .max(MAX_NAME_CHARS)
  .refine((text) => !/\p{Cc}/u.test(text), "must be one line of text");

export const evalNameSchema = lineSchema.min(1);

export const labelsSchema = z
  .record(z.string().regex(/^[A-Za-z\d][\w./-]{0,62}$/), lineSchema)
  .refine((labels) => Object.keys(labels).length <= MAX_LABELS, `must be at most ${MAX_LABELS}`);

/** What a run is known by. None of it affects a result, and a resume keeps that of the first submission. */
export const provenanceSchema = z.object({
  name: evalNameSchema.describe("The eval's name, which its runs share."),
  branch: lineSchema.nullable().describe("The git branch. For a pull request from a fork, `OWNER:BRANCH`."),
  commit: lineSchema.nullable().describe("The git commit that was checked out."),
  dirty: z.boolean().nullable().describe("Whether files differed from that commit. Null if unknown."),
  labels: labelsSchema.describe("The values of `--label`, by key."),
  actor: lineSchema.nullable().describe("Who started it, according to CI or the operating system."),
});
export type Provenance = z.infer<typeof provenanceSchema>;

export const UNKNOWN_PROVENANCE = { branch: null, commit: null, dirty: null, labels: {}, actor: null };

/** Fits a name that nobody chose for the purpose, such as a folder's or a branch's. Null if nothing is left. */
export function asName(text = ""): string | null {
  const line = text.replace(/\p{Cc}/gu, " ").trim();
  return line.slice(0, MAX_NAME_CHARS).replace(/\p{Cs}$/u, "") || null;
}

/** The name of an eval that has none of its own. */
export function nameAfter(folder: string): string {
  return asName(folder.split("/").findLast(Boolean)) ?? "eval";
}
