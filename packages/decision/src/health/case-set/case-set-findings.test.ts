import type { Case } from "@evalfarm/protocol";
import type { Json } from "@evalfarm/util";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { type CaseSetContext, caseSetFindings } from "./case-set-findings.ts";

type Draft = Partial<Case>;
type Context = Partial<CaseSetContext>;

const casesOf = (drafts: Draft[]): Case[] =>
  drafts.map((draft, at) => ({ id: `c${at}`, input: `question ${at}`, fields: {}, ...draft }));
const find = (id: string, drafts: Draft[], context?: Context) =>
  caseSetFindings(casesOf(drafts), { splitsKnown: false, prompts: null, ...context }).filter(
    (found) => found.id === id,
  );
const blank = (count: number): Draft[] => Array.from({ length: count }, () => ({}));
const inputs = (...values: Json[]): Draft[] => values.map((input) => ({ input }));
const answers = (...values: Json[]): Draft[] => values.map((expected) => ({ expected }));
const field = (name: string, ...values: Json[]): Draft[] =>
  values.map((value) => ({ fields: { [name]: value } }));

const routed = answers("billing", "billing", "lost_card", "lost_card");
const prompt: Context = { prompts: "Answer with billing, or a total." };
const split: Context = { splitsKnown: true };

describe("a finding fires", () => {
  test.each<[id: string, severity: string, says: string, drafts: Draft[], context?: Context]>([
    ["duplicate_inputs", "info", "2 cases share 1 input", inputs("Where is it?", "where  is it?", "other")],
    ["near_duplicate_inputs", "info", "2 cases share 1 input", inputs("A top-up?", "a top up", "other")],
    [
      "duplicate_inputs",
      "warning",
      "answers differ",
      [
        { input: "a", expected: "x" },
        { input: "A", expected: "y" },
      ],
    ],
    [
      "duplicate_inputs",
      "warning",
      "two sides",
      [
        { input: "a", split: "tuning" },
        { input: "a", split: "sealed" },
      ],
    ],
    [
      "label_spellings",
      "warning",
      '"A" / "a"',
      [
        { expected: "a", check: "label" },
        { expected: "A", check: "label" },
      ],
    ],
    ["label_spellings", "info", '"top_up" / "Top up"', answers("Top up", "top_up", "top_up ", "other")],
    ["split_groups", "warning", '1 group ("g")', [{ group: "g" }, { group: "g", split: "sealed" }]],
    ["empty_inputs", "info", "in 1 case", inputs(" ", "a")],
    ["few_cases", "info", "19 cases", blank(19)],
    ["dominant_answer", "info", '4 of 5 cases expect "a"', answers("a", "a", "a", "a", "b")],
    ["no_held_out", "info", "No case of 2", blank(2), split],
    ["one_sided_behavior", "warning", "should not act", field("expect_action", true, "TRUE", "yes", "")],
    ["one_sided_behavior", "warning", "never acts", field("expect_action", false, "No", 0)],
    ["unstated_requirement", "warning", 'names: the label "lost_card".', routed, prompt],
    [
      "unstated_requirement",
      "warning",
      'the label "fraud"',
      [{ expected: "fraud", fields: { labels: "billing, Fraud" } }],
      prompt,
    ],
    [
      "unstated_requirement",
      "warning",
      'the label "fraud"',
      [{ expected: ["fraud"], fields: { labels: ["fraud"] } }],
      prompt,
    ],
    [
      "unstated_requirement",
      "warning",
      'names: the key "due_date".',
      answers({ total: { due_date: "soon" } }),
      prompt,
    ],
    ["unstated_requirement", "warning", 'the key "vat"', answers('{"vat": 1}'), prompt],
    [
      "unstated_requirement",
      "warning",
      'names: the key "vat".',
      answers({ type: "object", required: ["vat"] }),
      prompt,
    ],
    ["no_real_cases", "warning", "None of 2 cases", field("source", "manual", "Synthetic", "")],
    ["mostly_synthetic", "warning", "2 of 3 cases", field("source", "synthetic", " SYNTHETIC", "production")],
    ["traffic_only", "info", "all of 2 cases", field("source", "user_traffic", "User traffic")],
    ["adversarial_sampling", "warning", "1 case", [{ fields: { source: "model-failure", difficulty: " " } }]],
  ])("%s as %s: %s", (id, severity, says, drafts, context) => {
    expect(find(id, drafts, context)).toEqual([
      { id, severity, message: expect.stringContaining(says), cases: expect.any(Array) },
    ]);
  });
});

describe("a finding does not fire", () => {
  test.each<[id: string, where: string, drafts: Draft[], context?: Context]>([
    [
      "duplicate_inputs",
      "within a group",
      [
        { input: "a", group: "g" },
        { input: "a", group: "g" },
      ],
    ],
    ["duplicate_inputs", "on empty inputs", inputs("", "", null, null, {}, {})],
    ["duplicate_inputs", "on other punctuation", inputs("top-up", "top up")],
    ["near_duplicate_inputs", "on plain duplicates", inputs("top up", "Top  up")],
    [
      "near_duplicate_inputs",
      "on different sums or brackets",
      inputs("12 + 3", "12 - 3", "1 + 23", "(()", "())"),
    ],
    ["label_spellings", "on signs and symbols", answers("-5", "5", "1-2", "1 2", "C++", "C#", "a", "a ")],
    [
      "split_groups",
      "within one side",
      [{ group: "g" }, { group: "g", split: "tuning" }, { split: "sealed" }],
    ],
    ["empty_inputs", "where no case has one", inputs("", "")],
    ["few_cases", "on 20", blank(20)],
    ["dominant_answer", "at 60%", answers("a", "a", "a", "b", "c")],
    ["dominant_answer", "without answers", blank(9)],
    ["no_held_out", "with one held out", [{}, { split: "held_out" }], split],
    ["no_held_out", "where splits are unknown", blank(2)],
    ["one_sided_behavior", "with both sides", field("expect_action", "TRUE", "no")],
    ["one_sided_behavior", "on blanks", field("expect_action", "", null)],
    ["unstated_requirement", "without prompts", routed],
    [
      "unstated_requirement",
      "where the prompt spells it otherwise",
      routed,
      { prompts: "Billing or Lost card" },
    ],
    [
      "unstated_requirement",
      "where the input names it",
      [{ input: "Give the VAT", expected: { vat: 1 } }],
      prompt,
    ],
    ["unstated_requirement", "on open answers", answers("Paris", "Paris", "Rome", "Oslo", "Bern"), prompt],
    ["unstated_requirement", "on numbers", answers(42, 42, "17", "17", "$5", "$5", "3 kg", "3 kg"), prompt],
    [
      "unstated_requirement",
      "on copies of one case",
      [
        { input: "a", expected: "Rome" },
        { input: "a", expected: "Rome" },
      ],
      prompt,
    ],
    [
      "unstated_requirement",
      "on a grader command's data",
      [{ check: "command", expected: { tests: "t.py" } }],
      prompt,
    ],
    ["no_real_cases", "with one real case", field("source", "manual", "Bug report")],
    ["no_real_cases", "without a known source", field("source", "", "wikipedia")],
    ["mostly_synthetic", "at half", field("source", "synthetic", "production")],
    ["traffic_only", "with another source", field("source", "user_traffic", "manual")],
    [
      "adversarial_sampling",
      "with a difficulty",
      [{ fields: { source: "model_failure", difficulty: "two intents" } }],
    ],
  ])("%s %s", (id, _where, drafts, context) => {
    expect(find(id, drafts, context)).toEqual([]);
  });
});

test("a warning about duplicates lists only the harmful ones", () => {
  const drafts = [...inputs("a", "a"), { input: "b", expected: 1 }, { input: "b", expected: 2 }];
  expect(find("duplicate_inputs", drafts)[0]!.cases).toEqual(["c2", "c3"]);
});

test("the order of cases changes nothing", () => {
  const draft = fc.record({
    input: fc.constantFrom("a", "A", "b", "c", "fraud"),
    expected: fc.constantFrom<Json>("fraud", "Fraud", "billing", { vat: 1 }),
    split: fc.constantFrom(undefined, "held_out" as const),
    fields: fc.record({
      source: fc.constantFrom("synthetic", "model_failure", ""),
      expect_action: fc.constantFrom("yes", ""),
    }),
  });
  const orders = fc
    .array(draft, { maxLength: 30, size: "max" })
    .map(casesOf)
    .chain((cases) => fc.tuple(fc.constant(cases), fc.shuffledSubarray(cases, { minLength: cases.length })));
  const context = { splitsKnown: true, prompts: "billing" };
  fc.assert(
    fc.property(orders, ([cases, shuffled]) => {
      expect(caseSetFindings(shuffled, context)).toEqual(caseSetFindings(cases, context));
    }),
    { seed: 7 },
  );
});
