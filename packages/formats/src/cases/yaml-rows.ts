import { formatBytes, isRecord, LIMITS, messageOf, PARSED_BYTES, UserError } from "@evalfarm/util";
import { CST, type Document, isNode, isSeq, Lexer, LineCounter, parseDocument, visit } from "yaml";
import { rejectExcess } from "../text-file.ts";
import { fitsNumber, listIn, listKeyOf, type RawCases, toRow, withColumns } from "./rows.ts";

/** High enough for every case of a large file to share one anchor. */
const MAX_ALIASES = 10_000;

export function yamlRows(text: string, path: string): RawCases {
  if (hasTooManyTokens(text)) rejectExcess(path, "large");
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, merge: true, prettyErrors: false, logLevel: "error" });
  const lineAt = (offset: number): string => `line ${lineCounter.linePos(offset).line}`;

  // An unknown tag is only a warning to the parser, but it drops the first word of `input: !help me`.
  const problem = document.errors[0] ?? document.warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
  if (problem) throw new UserError(`${path}, ${lineAt(problem.pos[0])} ${explain(problem)}`);
  if (document.contents === null) return withColumns([]);

  const data = toData(document, path, (source, value) => typeof value !== "number" || fitsNumber(source));
  const values = listIn(path, data);
  const spelledData = toData(document, path, (source, value) => String(value) === source);
  const spelled = listIn(path, spelledData);
  const list = isRecord(data) ? document.get(listKeyOf(data)) : document.contents;
  return withColumns(
    values.map((item, index) => {
      const node = isSeq(list) ? list.items[index] : undefined;
      const location = isNode(node) && node.range ? lineAt(node.range[0]) : `case ${index + 1}`;
      return toRow(path, location, item, spelled[index]);
    }),
  );
}

function hasTooManyTokens(text: string): boolean {
  let bytes = 0;
  for (const token of new Lexer().lex(text)) {
    if (token !== CST.SCALAR && token.trim() !== "") bytes += PARSED_BYTES.yamlToken;
    if (bytes > LIMITS.parsedBytes) return true;
  }
  return false;
}

function explain({ code, message }: { code: string; message: string }): string {
  if (code === "MULTIPLE_DOCS") return "starts a second YAML document. Put all cases in one list.";
  if (code === "RESOURCE_EXHAUSTION") return `is nested too deeply. Use at most ${LIMITS.nesting} levels.`;
  return `is not valid YAML (${message}). Indent with spaces, and put text with special characters in quotes.`;
}

/** Turns each number, boolean or date that is not `kept` back into the text that was typed. */
function toData(
  document: Document,
  path: string,
  kept: (source: string, value: unknown) => boolean,
): unknown {
  try {
    visit(document, {
      Scalar(_, node) {
        const { source, value } = node;
        if (source === undefined || value === null || ["string", "symbol"].includes(typeof value)) return;
        if (typeof value === "object" || !kept(source, value)) node.value = source;
      },
    });
    const data: unknown = document.toJS({ maxAliasCount: MAX_ALIASES });
    checkExpandedSize(data);
    return data;
  } catch (cause) {
    throw new UserError(
      `${path} cannot be expanded (${messageOf(cause).split("\n")[0]}). Write the cases out with fewer aliases and less nesting, and put text that starts with * in quotes.`,
      { cause },
    );
  }
}

/** The parser counts aliases, but not the size of what they repeat. */
function checkExpandedSize(data: unknown): void {
  let bytes = 0;
  JSON.stringify(data, (key, value: unknown) => {
    bytes += PARSED_BYTES.container + key.length + (typeof value === "string" ? value.length : 0);
    if (bytes > LIMITS.caseFileBytes) {
      throw new RangeError(`its aliases pass ${formatBytes(LIMITS.caseFileBytes)}`);
    }
    return typeof value === "string" ? "" : value;
  });
}
