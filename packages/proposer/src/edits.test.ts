import fc from "fast-check";
import { expect, test } from "vitest";
import type { Brief } from "./brief.ts";
import { readProposal } from "./edits.ts";

const BRIEF = {
  allow: ["a.md"],
  files: ["a.md"],
  failures: [],
  passing: [],
  paste_min_chars: null,
} as unknown as Brief;
const proposal = (edit: object, more: object = {}) =>
  JSON.stringify({ hypothesis: "h", edits: [{ path: "a.md", ...edit }], ...more });
const after = (text: string, reply: string) =>
  readProposal(reply, new Map([["a.md", text]]), BRIEF).files.get("a.md");
const TO_BLUE = { old: "red", new: "blue" };

test.each([
  ["in a fence", `Here:\n\`\`\`json\n${proposal(TO_BLUE)}\n\`\`\`\nDone {"ok"}.`],
  ["after a draft", `<think>${proposal({ old: "red", new: "green" })} No.</think>${proposal(TO_BLUE)}`],
  ["with further keys", `{"analysis": {"a": "}"}, ${proposal(TO_BLUE, { confidence: 0.8 }).slice(1)}`],
  ["with a raw line break", proposal(TO_BLUE).replace('"h"', '"one\ntwo"')],
])("a proposal is read %s", (_, reply) => {
  expect(after("red\n", reply)).toBe("blue\n");
});

test.each([
  ["Colours:\r\nred\r\n", { old: "\nred", new: "\nblue" }, "Colours:\r\nblue\r\n"],
  ["Colours:\nred", { old: "red\n", new: "blue\n" }, "Colours:\nblue"],
  ["\ufeffa\r\nb", { old: "", new: "c\n" }, "\ufeffa\r\nb\r\nc\r\n"],
  ["red", { old: "red", new: "$& $1" }, "$& $1"],
])("an edit keeps the line endings and byte order mark of %j", (text, edit, expected) => {
  expect(after(text, proposal(edit))).toBe(expected);
});

test.each([
  [proposal({ old_text: "red", new: "blue" }), /edits.0.old/],
  [proposal({ old: "e", new: "" }), /occurs 3 times/],
  [proposal({ ...TO_BLUE, path: "../b.md" }), /not a text file that you may edit/],
  ["I would change the colour.", /no valid JSON/],
])("%s is rejected with the cause", (reply, cause) => {
  expect(() => after("red green\n", reply)).toThrow(cause);
});

test("an edit changes nothing but its own text, whatever the file's line endings", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "\n", "$&", '"', "\\", "{", "}") });
  const property = fc.property(
    text,
    text,
    text,
    fc.constantFrom("\n", "\r\n"),
    (start, added, end, ending) => {
      const file = (middle: string) => `title\n${start}${middle}${end}.`.replaceAll("\n", ending);
      expect(after(file("red"), proposal({ old: "red", new: added }))).toBe(file(added));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});
