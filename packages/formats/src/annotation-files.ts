import {
  MANIFEST_SCHEMA_VERSION,
  SPLIT_SCHEMA_VERSION,
  manifestSchema,
  splitFileSchema,
} from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";
import type * as z from "zod";
import { parseJsonText } from "./json-text.ts";
import { describeIssue, parseOrThrow } from "./schema-problems.ts";
import { type FileKind, readBytes, requireUtf8 } from "./text-file.ts";

/** A kind of JSON file that annotates cases by their ids. */
interface AnnotationFile<Content> {
  read(path: string): Promise<Content>;
  /** `read` in two steps, for a caller that also keeps a copy of the file. */
  bytes(path: string): Promise<Uint8Array>;
  parse(content: Uint8Array, name: string): Content;
}

/** @param keyFixes advice on particular unknown keys. */
function annotationFile<Content>(
  kind: FileKind,
  schema: z.ZodType<Content>,
  example: string,
  keyFixes = new Map<string | undefined, string>(),
): AnnotationFile<Content> {
  const shape = `A ${kind.noun} looks like ${example}.`;
  const parse = (content: Uint8Array, name: string): Content =>
    parseOrThrow(schema, parseJsonText(requireUtf8(name, content), name, shape), (issue) => {
      if (issue.code !== "unrecognized_keys") return `${name}: ${describeIssue(issue)} ${shape}`;
      return `${name}: unknown key \`${issue.keys[0]}\`. ${keyFixes.get(issue.keys[0]) ?? issue.message}`;
    });
  const bytes = (path: string): Promise<Uint8Array> => readBytes(path, kind);
  return { read: async (path) => parse(await bytes(path), path), bytes, parse };
}

export const SPLIT_FILE = annotationFile(
  {
    noun: "split file",
    maxBytes: LIMITS.splitFileBytes,
    ifTooLarge: "Use globs in place of single ids, or give the cases a `split` column.",
  },
  splitFileSchema,
  `{"schema_version": "${SPLIT_SCHEMA_VERSION}", "held_out": ["id-or-glob"]}`,
  new Map([["tuning", "Remove it: every case that no entry matches is for tuning."]]),
);

export const MANIFEST_FILE = annotationFile(
  {
    noun: "case manifest",
    maxBytes: LIMITS.splitFileBytes,
    ifTooLarge: "Use globs in place of single ids.",
  },
  manifestSchema,
  `{"schema_version": "${MANIFEST_SCHEMA_VERSION}", "cases": [{"match": "id-or-glob", "suite": "regression"}]}`,
);
