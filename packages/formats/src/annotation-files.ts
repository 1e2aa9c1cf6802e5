import {
  MANIFEST_SCHEMA_VERSION,
  type Manifest,
  SPLIT_SCHEMA_VERSION,
  type SplitFile,
  manifestSchema,
  splitFileSchema,
} from "@evalfarm/protocol";
import { LIMITS, UserError } from "@evalfarm/util";
import type * as z from "zod";
import { parseJsonText } from "./json-text.ts";
import { describeIssue, parseOrThrow, suggestKey } from "./schema-problems.ts";
import { type FileKind, readBytes, requireUtf8 } from "./text-file.ts";

/** A JSON file that says things of cases by their ids. */
export interface AnnotationFile<Content> {
  read(path: string): Promise<Content>;
  /** For those who also keep a copy. */
  bytes(path: string): Promise<Uint8Array>;
  parse(content: Uint8Array, name: string): Content;
}

function annotationFile<Content>(
  kind: FileKind,
  schema: z.ZodType<Content>,
  example: string,
  cureForKey: (key: string, isTopLevel: boolean) => string,
): AnnotationFile<Content> {
  const shape = `A ${kind.noun} looks like ${example}.`;
  const parse = (content: Uint8Array, name: string): Content =>
    parseOrThrow(schema, parseJsonText(requireUtf8(name, content), name, shape), (issue) => {
      if (issue.code !== "unrecognized_keys") {
        return new UserError(`${name}: ${describeIssue(issue)} ${shape}`);
      }
      const [key = ""] = issue.keys;
      return new UserError(`${name}: unknown key \`${key}\`. ${cureForKey(key, issue.path.length === 0)}`);
    });
  return {
    read: async (path) => parse(await readBytes(path, kind), path),
    bytes: (path) => readBytes(path, kind),
    parse,
  };
}

export const SPLIT_FILE: AnnotationFile<SplitFile> = annotationFile(
  {
    noun: "split file",
    maxBytes: LIMITS.splitFileBytes,
    ifTooLarge: "Use globs in place of single ids, or give the cases a `split` column.",
  },
  splitFileSchema,
  `{"schema_version": "${SPLIT_SCHEMA_VERSION}", "held_out": ["id-or-glob"]}`,
  (key) =>
    key === "tuning"
      ? "Remove it: every case that no entry matches is for tuning."
      : suggestKey(key, Object.keys(splitFileSchema.shape)),
);

export const MANIFEST_FILE: AnnotationFile<Manifest> = annotationFile(
  { noun: "case manifest", maxBytes: LIMITS.splitFileBytes, ifTooLarge: "Use globs in place of single ids." },
  manifestSchema,
  `{"schema_version": "${MANIFEST_SCHEMA_VERSION}", "cases": [{"match": "id-or-glob", "suite": "regression"}]}`,
  (key, isTopLevel) =>
    suggestKey(key, Object.keys((isTopLevel ? manifestSchema : manifestSchema.shape.cases.element).shape)),
);
