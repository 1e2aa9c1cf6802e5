import { expect, test } from "vitest";
import { importCycles } from "./import-cycles.ts";
import { duplicateTypeNames, importProblems } from "./import-rules.ts";

const listed = ["@evalfarm/protocol", "@evalfarm/sandbox", "@evalfarm/worker", "bullmq", "zod"];

test.each([
  ["packages/decision/src/a.ts", 'import type { A } from "@evalfarm/sandbox";', "may not depend"],
  ["apps/coordinator/src/a.ts", 'import {\n  a,\n} from "@evalfarm/worker";', "may not depend"],
  ["packages/decision/src/a.ts", 'import { readFile } from "node:fs";', "must stay pure"],
  ["apps/worker/src/a.ts", 'const { Queue } = await import("bullmq");', "only packages/queue"],
  ["packages/ui/src/a.ts", 'export * from "../../decision/src/index.ts";', "outside its workspace"],
  ["packages/ui/src/a.ts", 'import "yaml";', "does not list"],
  ["packages/new/src/a.ts", 'import { z } from "zod";', "no import rules"],
])("%s may not have %j", (file, source, problem) => {
  expect(importProblems(file, source, listed)).toEqual([expect.stringContaining(problem)]);
});

test("imports that follow the rules pass", () => {
  const source =
    'import { z } from "zod";\nimport { a } from "@evalfarm/protocol";\nexport { b } from "./b.ts";\nexport const c = "bullmq";';
  expect(importProblems("packages/formats/src/a.ts", source, listed)).toEqual([]);
});

test.each<[string, Record<string, string[]>, string[]]>([
  ["two files", { "s/a.ts": ["./b.ts"], "s/b.ts": ["./a.ts"] }, ["s/a.ts → s/b.ts → s/a.ts"]],
  ["two folders", { "s/x/a.ts": ["../y/b.ts"], "s/y/c.ts": ["../x/d.ts"] }, ["s/x → s/y → s/x"]],
  ["a file and a folder", { "s/a.ts": ["./x/b.ts"], "s/x/c.ts": ["../a.ts"] }, ["s/a.ts → s/x → s/a.ts"]],
  ["a diamond", { "s/a.ts": ["./b.ts", "./x/c.ts", "zod"], "s/x/c.ts": ["../b.ts"] }, []],
])("the import cycles of %s", (_, imports, cycles) => {
  expect(importCycles(new Map(Object.entries(imports)))).toEqual(
    cycles.map((path) => `import cycle: ${path}`),
  );
});

test("two exported types may not share a name, though a private one may", () => {
  const sources = {
    a: "export interface Run {}\ntype Row = 1;",
    b: "export class Run {}\nexport type Row = 2;",
  };
  expect(duplicateTypeNames(new Map(Object.entries(sources)))).toEqual(["b exports the type Run, as a does"]);
});
