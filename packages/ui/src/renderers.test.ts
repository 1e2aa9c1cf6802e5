import { expect, test } from "vitest";
import { toHtml } from "./html.tsx";
import { judgingPage } from "./judging-page.tsx";
import { toMarkdown } from "./markdown.ts";
import type { Table } from "./report.ts";
import { toColumns } from "./terminal.ts";

const text = "<img src=x> | [a](b) *c* _d_ e_f\n# g \u001b[2J";
const table = { caption: "Caption", header: ["name"], rows: [[text]] };
const report = { title: "Title", headline: text, tables: [table], notes: [text] };

test("users' text stays text in HTML", () => {
  expect(toHtml(report)).not.toContain("<img");
  expect(toHtml(report).match(/&lt;img src=x>/g)).toHaveLength(3);
});

test("users' text stays text in a judging page, also inside attributes", () => {
  const id = '"><img src=x>';
  const items = [{ id, input: text, expected: text, output: text }];
  const packet = { id, instructions: text, allowed_verdicts: [id], items };
  const html = judgingPage({ schema_version: "evalfarm.judge-packet.v1", mode: "grader", ...packet }, "hash");
  expect(html).not.toContain("<img");
  expect(html).toContain('<fieldset name="&quot;>&lt;img src=x>">');
});

test("users' text stays text in Markdown", () => {
  const escaped = String.raw`\<img src=x\> \| \[a\](b) \*c\* \_d\_ e_f \# g \\u001b\[2J`;
  expect(toMarkdown(report)).toBe(
    `# Title\n\n${escaped}\n\n## Caption\n\n| name |\n| --- |\n| ${escaped} |\n\n- ${escaped}\n`,
  );
});

test("users' text stays text in a terminal", () => {
  expect(toColumns(table)).toBe("name\n<img src=x> | [a](b) *c* _d_ e_f # g \\u001b[2J");
});

test.for([
  ["@octocat", String.raw`\@&#8203;octocat`],
  ["see #12", String.raw`see \#&#8203;12`],
  [":tada: and: that", ":&#8203;tada: and: that"],
  ["www.example.com https://example.com", String.raw`www\.example.com https\://example.com`],
  ["1. first of 1. all", String.raw`1\. first of 1. all`],
])("in Markdown, %s does not become a mention, reference, emoji, link or list", ([headline, escaped]) => {
  expect(toMarkdown({ title: "T", headline: headline!, tables: [], notes: [] })).toBe(`# T\n\n${escaped}\n`);
});

const scores: Table = {
  caption: "Scores",
  header: ["name", "passed"],
  rows: [
    ["沙箱沙", "7"],
    ["e\u0301", "120"],
  ],
  tones: ["good", "plain"],
};

test("a table is plain in a pipe, and on a screen has a rule, figures to the right and colour", () => {
  expect(toColumns(scores)).toBe("name    passed\n沙箱沙  7\ne\u0301       120");
  expect(toColumns(scores, { columns: 80, hasColour: false })).toBe(
    "name    passed\n──────  ──────\n沙箱沙       7\ne\u0301          120",
  );
  expect(toColumns(scores, { columns: 80, hasColour: true })).toContain("\u001b[32m沙箱沙       7\u001b[0m");
});

test("a table that is wider than its screen becomes a block for each row", () => {
  expect(toColumns(scores, { columns: 13, hasColour: false })).toBe(
    "name 沙箱沙\n  passed  7\nname e\u0301\n  passed  120",
  );
});
