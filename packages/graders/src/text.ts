import { type CheckSettings, listIn } from "@evalfarm/protocol";
import { type Json, asText, groupBy, listSome, parseJson } from "@evalfarm/util";
import { acceptedAnswers } from "./answers.ts";
import { type Checker, PASS, Ungradable, expectedOf, fail, plain, quoted } from "./checker.ts";
import { fencedBlock, jsonTextOf } from "./fences.ts";

function sameJson(expected: Json | undefined, actual: unknown): boolean {
  if (typeof expected !== "object" || expected === null) return expected === actual;
  if (typeof actual !== "object" || actual === null || Array.isArray(actual) !== Array.isArray(expected)) {
    return false;
  }
  const found = new Map(Object.entries(actual));
  const wanted = Object.entries(expected);
  return wanted.length === found.size && wanted.every(([key, value]) => sameJson(value, found.get(key)));
}

function isExactly(expected: Json, output: string): boolean {
  if (typeof expected !== "string") return sameJson(expected, parseJson(jsonTextOf(output)));
  const wanted = plain(expected);
  if (plain(output) === wanted) return true;
  const block = fencedBlock(output);
  if (!block) return false;
  // A table can give JSON only as text.
  const json = /^[[{]/.test(wanted) ? (parseJson(wanted) as Json | undefined) : undefined;
  return json === undefined
    ? block.isAlone && block.content === wanted
    : sameJson(json, parseJson(block.content));
}

/** An expected number, list or object is compared as JSON, so spacing and key order do not matter. */
export const exact: Checker = (item) => {
  const expected = expectedOf(item);
  return (output) => {
    if (isExactly(expected, output)) return PASS;
    return fail(
      acceptedAnswers(expected)?.includes(plain(output))
        ? 'the output is one entry of the expected list, not the whole list. check = "label" accepts any one'
        : "the output is not the expected answer",
    );
  };
};

function oneText(expected: Json): string {
  if (typeof expected === "object") {
    throw new Ungradable(
      'its expected answer is not one text. Give one, or set check = "label" where any entry of a list is right',
    );
  }
  return plain(asText(expected));
}

export const contains: Checker = (item) => {
  const wanted = oneText(expectedOf(item));
  if (wanted === "") {
    throw new Ungradable("its expected text is empty, which every output contains. Fill it in");
  }
  return (output) => (plain(output).includes(wanted) ? PASS : fail("the output lacks the expected text"));
};

/** Without letter case, the marks that a model wraps a word in, and the difference between `_`, `-` and a space. */
function bare(text: string): string {
  const words = plain(text).slice(0, 1000).toLowerCase();
  return words
    .replace(/^[\s"'`*“‘]+|[\s"'`*”’.!]+$/g, "")
    .replace(/(?<=[\p{L}\p{N}])[\s_-]+(?=[\p{L}\p{N}])/gu, " ");
}

/** Finds the label that a text names. Where several differ only in spelling, it must be one of them exactly. */
function labelFinder(labels: readonly string[]): (text: string) => string | undefined {
  const byBare = groupBy(labels, bare);
  return (text) => {
    const alike = byBare.get(bare(text)) ?? [];
    return alike.length === 1 ? alike[0] : alike.find((candidate) => candidate === plain(text));
  };
}

/** The whole output must be the label: one that names several, or hedges, has not chosen. */
export function label({ labels: shared = [] }: CheckSettings): Checker {
  const findShared = labelFinder(shared);
  return (item) => {
    const own = listIn(item, "labels");
    const [labels, named] = own.length > 0 ? [own, labelFinder(own)] : [shared, findShared];
    const expected = expectedOf(item);
    // A text that looks like a list may itself be the label.
    const answers = acceptedAnswers(expected)?.concat(typeof expected === "string" ? expected : []);
    const text = answers ? null : oneText(expected);
    if (text !== null && named(text) === undefined) {
      throw new Ungradable(
        `its expected answer ${quoted(text)} is none of the labels (${listSome(labels)}). Correct it, or add the label`,
      );
    }
    return (output) => {
      const block = fencedBlock(output);
      const reply = block?.isAlone ? block.content : output;
      const chosen = named(reply);
      const isRight =
        text === null
          ? bare(reply) !== "" && answers?.some((answer) => bare(answer) === bare(reply))
          : chosen === named(text);
      if (isRight) return PASS;
      if (answers) return fail("the output is none of the accepted answers");
      return fail(
        chosen === undefined
          ? `the output ${quoted(plain(output))} is none of the labels`
          : `the output is another label, ${quoted(chosen)}`,
      );
    };
  };
}
