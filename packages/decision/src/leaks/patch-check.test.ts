import { type Case, type Split, rulesSchema } from "@evalfarm/protocol";
import type { Json } from "@evalfarm/util";
import { expect, test } from "vitest";
import { LeakDetector } from "./leak-detector.ts";
import { checkPatch } from "./patch-check.ts";
import { withoutTemplates } from "./redaction.ts";

const LONG = Array.from({ length: 60 }, (_, index) => `clause${index}`).join(" ");
const PREAMBLE =
  "You are the assistant of a bank and you answer every question briefly, politely and without ever guessing at a fact. ";
const item = (id: string, split: Split, input: Json, expected: Json): Case => ({
  id,
  split,
  input,
  expected,
  fields: {},
});
const caseText = new LeakDetector(
  [
    item("t1", "tuning", "Where is my new card, please?", "card_not_arrived_yet"),
    item("t2", "tuning", `${PREAMBLE}How do I close my account today?`, "close"),
    item("h1", "held_out", 'Mon café "coûte" trop cher\nà l’étranger', "card_not_arrived_yet"),
    item("h2", "held_out", "Where is my new card", "It is on its way to your door."),
    item("h3", "held_out", { channel: "chat", messages: ["我的银行卡在国外被自动取款机吞了"] }, "swallowed"),
    item("h4", "held_out", `Hi. ${PREAMBLE}${LONG}`, "long"),
    item("sealed-case-0001", "sealed", "short", "[1, 2, 3, 4]"),
  ],
  12,
);
const verdictOn = (after: string, before = "", rules = {}) => {
  const refusal = checkPatch(before, after, caseText, rulesSchema.parse(rules));
  return refusal && `${refusal.decision} ${[...new Set(refusal.hits.map((hit) => hit.case_id))].join()}`;
};

test.each([
  ["other case and spacing", "WHERE  is my NEW card please", "rollback_pasted_case t1"],
  ["text split over lines", '- "Where is my "\n  "new card, please?"', "rollback_pasted_case t1"],
  [
    "JSON escapes",
    String.raw`"Mon caf\u00e9 \"co\u00fbte\" trop cher\n\u00e0 l\u2019\u00e9tranger"`,
    "rollback_leakage h1",
  ],
  [
    "escapes escaped again",
    String.raw`Mon caf\\u00e9 \\\"co\\u00fbte\\\" trop cher\\n\\u00e0 l'\\xe9tranger`,
    "rollback_leakage h1",
  ],
  [
    "HTML entities and another Unicode form",
    "Mon café &quot;coûte&quot; trop cher &#224; l&#x27;étranger".normalize("NFD"),
    "rollback_leakage h1",
  ],
  ["an answer of one case", "Say: it is on its way to your door", "rollback_leakage h2"],
  ["a text inside a structured input", "例如我的银行卡在国外被自动取款机吞了的时候", "rollback_leakage h3"],
  ["a long fragment", LONG.slice(200, 330), "rollback_leakage h4"],
  ["a long id as a key", 'answers["sealed-case-0001"]', "rollback_leakage sealed-case-0001"],
  ["a longer id of something else", "sealed-case-00012", null],
  ["a label that cases share", "lost parcels are card_not_arrived_yet", null],
  ["held-out text that a tuning case has too", "where is my new card", null],
  ["boilerplate that cases share", PREAMBLE, null],
  ["short text, and digits that fold alike", "short 01234", null],
])("a patch with %s", (_, text, verdict) => {
  expect(verdictOn(text)).toBe(verdict);
});

test("case text that was there before the patch is not a leak", () => {
  expect(verdictOn(`new rule\n${LONG}`, LONG)).toBeNull();
});

test("paste_check = false allows tuning text, but not unseen text", () => {
  expect(verdictOn("Where is my new card, please?", "", { paste_check: false })).toBeNull();
  expect(verdictOn(LONG, "", { paste_check: false })).toBe("rollback_leakage h4");
});

test("a whole unseen text is detected, and the searchable cases are counted", () => {
  expect(caseText.unseenIn("It is on its way to your door. Where is my new card, please?")).toEqual([
    { case_id: "h2", split: "held_out", role: "expected" },
  ]);
  expect(caseText.unseenIn(LONG.slice(200, 330))).toEqual([]);
  expect(caseText.searchableUnseenCases).toBe(4);
});

const TICKETS = [
  "my parcel went to another street",
  "the invoice shows the wrong year",
  "nobody answers the telephone",
  "a wheel came off on day one",
];
const wrapped = (wrap: (text: string) => string) =>
  TICKETS.map((text, index) => item(`${index}`, index === 3 ? "held_out" : "tuning", wrap(text), "label"));

test("a case is found behind a preamble of any length", () => {
  const cases = wrapped((text) => `${PREAMBLE.repeat(100)}${text}`);
  expect(new LeakDetector(cases, 12).unseenIn(JSON.stringify(cases))).toMatchObject([{ case_id: "3" }]);
});

test("a case is found without its suite's template, and the template is not a leak", () => {
  const template = (text: string) => `Classify this ticket: ${text}\nAnswer with one word.`;
  const own = new LeakDetector(withoutTemplates(wrapped(template)), 12);
  expect(own.unseenIn(JSON.stringify(TICKETS))).toMatchObject([{ case_id: "3" }]);
  expect(own.unseenIn(template("{text}"))).toEqual([]);
});

test.each(["persona", "goal", "turns"])("an unseen conversation's %s is its text too", (field) => {
  const text = "The kettle of order 4711 leaks.";
  const talk = {
    ...item("h", "held_out", "Hello", "ok"),
    fields: { [field]: field === "turns" ? [text] : text },
  };
  const found = (each: Case) => new LeakDetector([each], 12).unseenIn(`Such as: ${text}`);
  expect([found({ ...talk, script: "s" }), found(talk)]).toMatchObject([
    [{ case_id: "h", role: "input" }],
    [],
  ]);
});

test.each<[string, Case["fields"], string, boolean]>([
  ["a grader's column", { answer: "Ulaanbaatar, Mongolia" }, "ulaanbaatar mongolia", true],
  ["a column that no grader reads", { note: "Ulaanbaatar, Mongolia" }, "Ulaanbaatar, Mongolia", false],
  [
    "one statement of a rubric",
    { rubric: "Is kind.\nSays that the fee of 12 euros is waived." },
    "says that the fee of 12 euros is waived",
    true,
  ],
  ["a short, general statement", { rubric: "Answers in French." }, "Answers in French.", false],
  ["a tool's name", { trajectory: ["cancel_subscription"] }, "Call cancel_subscription.", false],
])("%s of an unseen case gives its answer away: %j", (_, fields, text, leaks) => {
  const cases = [{ ...item("h", "held_out", "Hello", "ok"), fields }];
  const found = new LeakDetector(cases, 12, [{ column: "answer" }]).unseenIn(text);
  expect(found).toEqual(leaks ? [{ case_id: "h", split: "held_out", role: "expected" }] : []);
});

test("a long passage of a case's own file may not be pasted, and a short file may", () => {
  const cases = [{ ...item("t", "tuning", "Fix it", "ok"), fileTexts: [LONG, "from app import main"] }];
  const detector = new LeakDetector(cases, 12);
  expect(detector.addedBetween("", LONG.slice(100, 300))).toMatchObject([{ case_id: "t", role: "input" }]);
  expect(detector.addedBetween("", "from app import main")).toEqual([]);
});
