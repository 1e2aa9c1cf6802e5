import { LIMITS, PARSED_BYTES, UserError } from "@evalfarm/util";
import { SaxesParser } from "saxes";
import { countMatches } from "../../count-matches.ts";
import { rejectExcess } from "../../text-file.ts";
import { IF_CUT_OFF } from "../result-file.ts";

export interface XmlElement {
  tag: string;
  attributes: Readonly<Record<string, string>>;
  text: string;
  children: XmlElement[];
}

/* oxlint-disable no-control-regex -- finding control characters is their job */
const ANSI_ESCAPE = /(?:\x1b|&#27;|&#x0*1b;)\[[\d;?]*[a-z]/gi;
const FORBIDDEN = /[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff\p{Surrogate}]/gu;
const DETAIL = /<[!?]|[&\0-\x08\x0b-\x1f]/g;
/* oxlint-enable no-control-regex */
const CHARACTER_REFERENCE = /&#(\d{1,5}|x[\da-f]{1,4});/gi;

/** saxes reads no DTD and knows only XML's five entities, so nothing can be expanded or fetched. */
export function parseXml(text: string, name: string): XmlElement {
  let parsedBytes = 0;
  const addBytes = (bytes: number): void => {
    if ((parsedBytes += bytes) > LIMITS.parsedBytes) rejectExcess(name, "large");
  };
  // These are counted up front, since the parser reports them only after it has built their text.
  addBytes(PARSED_BYTES.xmlDetail * countMatches(text, DETAIL));
  const document: XmlElement = { tag: "", attributes: {}, text: "", children: [] };
  const open: XmlElement[] = [];
  const current = (): XmlElement => open.at(-1) ?? document;
  const addText = (more: string): void => void (current().text += more);

  const parser = new SaxesParser();
  let attributeCount = 0;
  parser.on("attribute", () => {
    addBytes(PARSED_BYTES.xmlAttribute);
    if ((attributeCount += 1) > LIMITS.entries) rejectExcess(name, "wide");
  });
  parser.on("opentag", ({ name: tag, attributes }) => {
    addBytes(PARSED_BYTES.xmlElement);
    attributeCount = 0;
    const element = { tag, attributes, text: "", children: [] };
    if (current().children.push(element) > LIMITS.entries) rejectExcess(name, "wide");
    if (open.push(element) > LIMITS.nesting) {
      throw new UserError(`${name} is nested more than ${LIMITS.nesting} deep. Flatten its suites.`);
    }
  });
  parser.on("closetag", () => open.pop());
  parser.on("text", addText);
  parser.on("cdata", addText);
  parser.on("doctype", (doctype) => {
    if (!doctype.includes("<!ENTITY")) return;
    throw new UserError(`${name} declares XML entities, which are never expanded. Write it without a DTD.`);
  });
  parser.on("error", (cause) => {
    // Node's reporter does not escape ">", and this is harmless. saxes tells errors apart by wording alone.
    if (cause.message.includes('"]]>" is disallowed')) return;
    const where = cause.message.replace(/\.$/, "");
    throw new UserError(`${name} is not valid XML (at ${where}). ${IF_CUT_OFF}`, { cause });
  });
  parser.write(withoutForbidden(text).trimStart()).close();
  return document.children[0] ?? document;
}

/** Test runners copy terminal output into their reports, with characters that XML forbids even as references. */
function withoutForbidden(text: string): string {
  return text
    .replace(ANSI_ESCAPE, "")
    .replace(CHARACTER_REFERENCE, (reference, code: string) => {
      // Written out, the two halves of an emoji join, and whatever is still forbidden goes with the rest.
      const character = String.fromCodePoint(Number(`0${code}`));
      return character.search(FORBIDDEN) === 0 ? character : reference;
    })
    .replace(FORBIDDEN, "");
}

export function childrenOf({ children }: XmlElement, ...tags: string[]): XmlElement[] {
  return children.filter(({ tag }) => tags.includes(tag));
}
