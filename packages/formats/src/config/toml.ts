import { isRecord, LIMITS, UserError } from "@evalfarm/util";
import { parse, TomlError } from "smol-toml";

/** A parsed config, before validation. */
export type WrittenConfig = Record<string, unknown>;

const WITHOUT_EXPONENT = { useGrouping: false, maximumSignificantDigits: 21 };

/** @param mayQuote false for a file that may contain a secret. */
export function parseToml(text: string, path: string, mayQuote = true): WrittenConfig {
  try {
    return keepVariantSpelling(parse(text, { maxDepth: LIMITS.nesting, unsafeKeyBehaviour: "throw" }), text);
  } catch (cause) {
    if (!(cause instanceof TomlError)) throw cause;
    const [problem] = cause.message.split("\n");
    const line = text.split("\n")[cause.line - 1]?.replace(/\s+/g, " ").trim().slice(0, 120) ?? "";
    throw new UserError(
      `${path}, line ${cause.line}, column ${cause.column}: ${problem}. Correct the line${mayQuote ? ` \`${line}\`` : ""}: ` +
        `a key is set once, text needs straight quotes, and a backslash needs 'single quotes'.`,
      { cause },
    );
  }
}

/**
 * A variant's values become arguments, where `3.10` must not turn into `3.1`. The parser keeps no spelling,
 * so the text is parsed again with a 1 after every decimal, which protects its trailing zeros.
 */
function keepVariantSpelling(written: WrittenConfig, text: string): WrittenConfig {
  const marked: WrittenConfig = parse(text.replace(/(?<![\w.])\d+\.\d+(?![\w.])/g, "$&1"));
  for (const key of ["matrix", "variants"]) {
    if (key in written) written[key] = respell(written[key], marked[key], 2);
  }
  return written;
}

function respell(value: unknown, marked: unknown, levels: number): unknown {
  if (typeof value === "number" && typeof marked === "number") {
    const spelling = marked.toLocaleString("en-US", WITHOUT_EXPONENT).slice(0, -1);
    return marked !== value && Number(spelling) === value ? spelling : value;
  }
  if (levels === 0) return value;
  if (Array.isArray(value) && Array.isArray(marked)) {
    return value.map((item, index) => respell(item, marked[index], levels - 1));
  }
  if (!isRecord(value) || !isRecord(marked)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key, respell(item, marked[key], levels - 1)]),
  );
}
