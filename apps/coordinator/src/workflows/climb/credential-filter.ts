import type { Case, Tree } from "@evalfarm/protocol";
import { type Json, asText, memoize } from "@evalfarm/util";
import { credentialsIn, filesOf, textWindows } from "@evalfarm/workspace";
import type { WorkflowRun } from "../../workflow-run.ts";

const REDACTED = "[redacted: a credential]";

/** Replaces these values, and anything shaped like a key or a token, in all the strings of a JSON value. */
export function credentialRedactor(
  known: ReadonlySet<string>,
  cases: readonly Case[],
): (value: Json) => Json {
  // An eval about credentials has them in its cases, and those must stay readable.
  const isCaseText = memoize((secret: string) =>
    cases.some(({ input, expected }) => asText([input, expected ?? ""]).includes(secret)),
  );
  const clean = (text: string): string =>
    [...known, ...credentialsIn("", text).flatMap(({ value, isCertain }) => (isCertain ? value : []))]
      // Longest first, since one may be part of another.
      .sort((a, b) => b.length - a.length)
      .reduce(
        (rest, secret) =>
          rest.includes(secret) && !isCaseText(secret) ? rest.replaceAll(secret, REDACTED) : rest,
        text,
      );
  const redact = (value: Json): Json => {
    if (typeof value === "string") return clean(value);
    if (Array.isArray(value)) return value.map(redact);
    if (typeof value !== "object" || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, redact(child)]));
  };
  return redact;
}

/** The credentials in the app's files and variables, which it may print, as in a stack trace. */
export async function appCredentials({ spec, blobs }: WorkflowRun, workspace: Tree): Promise<Set<string>> {
  const variables = Object.entries(spec.sandbox.env).map(([name, value]) => `${name}=${value}\n`);
  const values = new Set(credentialsIn("", variables.join("")).map(({ value }) => value));
  const paths = new Set(spec.withheld?.with_credentials);
  for (const file of filesOf(workspace).filter(({ path }) => paths.has(path))) {
    for await (const text of textWindows(file, blobs.open(file.hash))) {
      for (const { value } of credentialsIn(file.path, text)) values.add(value);
    }
  }
  return values;
}
