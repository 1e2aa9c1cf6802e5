import { readFileSync } from "node:fs";
import { GRADERS, keysOf, strictConfigSchema } from "@evalfarm/graders";
import * as protocol from "@evalfarm/protocol";
import { LIMITS, PARSED_BYTES, formatBytes, formatCount } from "@evalfarm/util";
import type { Command } from "commander";
import { buildProgram } from "../../apps/cli/src/program.ts";
import { Metrics } from "../../apps/coordinator/src/metrics.ts";
import { WorkerMetrics } from "../../apps/worker/src/metrics.ts";
import { code, described, table } from "./markdown.ts";
import { RUN_FILES } from "./run-files.ts";
import { fieldTable, keyTable, valueTable } from "./schema-tables.ts";

const config = strictConfigSchema.shape;

function helpSections(command: Command, name: string): string[] {
  let help = "";
  command
    .configureOutput({
      writeOut: (text) => void (help += text),
      getOutHelpWidth: () => 110,
      getOutHasColors: () => false,
    })
    .outputHelp();
  for (const option of command.options) described(`${name} ${option.flags}`, option.description);
  // A group's own help only repeats that of its subcommands.
  const isGroup = command.parent && command.commands.length > 0;
  return [
    ...(isGroup ? [] : [`## ${name}`, `\`\`\`text\n${help}\`\`\``]),
    ...command.commands.flatMap((child) =>
      helpSections(child, command.parent ? `${name} ${child.name()}` : child.name()),
    ),
  ];
}

/** The entries of a constant, each with the comment at the end of its line in `file`. */
function commentedRows(
  file: string,
  values: Readonly<Record<string, number>>,
  isBytes: (key: string) => boolean,
): string[][] {
  const source = readFileSync(file, "utf8");
  return Object.entries(values).map(([key, value]) => [
    described(key, new RegExp(`^ +${key}: .* // (.*)$`, "m").exec(source)?.[1]),
    isBytes(key) ? formatBytes(value) : formatCount(value),
  ]);
}

async function metricTable({ registry }: Metrics | WorkerMetrics): Promise<string> {
  const found = (await registry.metrics()).matchAll(/^# HELP (evalfarm_\w+) (.*)\n# TYPE \w+ (\w+)/gm);
  return table(
    ["metric", "type", "meaning"],
    [...found].map(([, name = "", help = "", type = ""]) => [code(name), type, help]),
  );
}

const findingTable = (findings: Readonly<Record<string, string>>): string =>
  table(
    ["id", "raised if"],
    Object.entries(findings).map(([id, condition]) => [code(id), condition]),
  );

function runFileSections(): string[] {
  const { changeSchema, rateSchema, sliceChangeSchema, sliceSchema, stepSchema } = protocol;
  const shared = {
    "[a step](#a-step)": stepSchema,
    "[a change](#a-change)": changeSchema,
    "[a rate](#a-rate)": rateSchema,
    "[a slice's change](#a-slices-change)": sliceChangeSchema,
    "[a slice](#a-slice)": sliceSchema,
  };
  const collapsed = ["graded_twice", "spend", "calls[].model", "sources.verdicts", "final.guardrails"];
  return [
    ...Object.entries(RUN_FILES).flatMap(([name, schema]) => [
      `## ${name}`,
      fieldTable(schema, { shared, collapsed }),
    ]),
    ...Object.entries({
      Spend: protocol.runSpendSchema,
      "A step": stepSchema,
      "A change": changeSchema,
      "A rate": rateSchema,
      "A slice": sliceSchema,
      "A slice's change": sliceChangeSchema,
    }).flatMap(([name, schema]) => [`## ${name}`, fieldTable(schema, { shared, collapsed: ["parts"] })]),
  ];
}

async function sectionsByPage(): Promise<Record<string, string[]>> {
  return {
    commands: ["# Commands", ...helpSections(buildProgram(), "evalfarm")],
    config: [
      "# Eval config",
      "A TOML file, whose paths are relative to itself. See also [`[grader]`](graders.md) and [`[columns]`](cases.md).",
      keyTable(strictConfigSchema, { collapsed: ["columns", "grader", "graders", "propose_sandbox"] }),
      "## Judge config",
      keyTable(protocol.judgeConfigSchema, { collapsed: ["sandbox"] }),
    ],
    graders: [
      "# Graders",
      table(
        ["`check`", "what it does", "keys"],
        GRADERS.map((grader) => [
          code(grader.name),
          grader.description,
          [...keysOf(grader)].map(code).join(", "),
        ]),
      ),
      "## The keys of `[grader]`",
      keyTable(config.grader),
      "## Further keys of `[[graders]]`",
      keyTable(protocol.graderRoleSchema),
    ],
    cases: [
      "# Cases",
      "## Case fields",
      table(
        ["field", "meaning"],
        Object.entries(config.columns.unwrap().shape).map(([key, field]) => [
          code(key),
          described(key, field.unwrap().description),
        ]),
      ),
      "## Split file",
      keyTable(protocol.splitFileSchema),
      "## Case manifest",
      keyTable(protocol.manifestSchema),
    ],
    "operator-config": [
      "# Operator config",
      `The TOML file of \`--operator-config\`. ${protocol.operatorConfigSchema.description}`,
      keyTable(protocol.operatorConfigSchema),
    ],
    "run-files": [
      "# The files of a run",
      "See also [the run folder](../formats.md#a-run-folder).",
      ...runFileSections(),
    ],
    outcomes: [
      "# Decisions and findings",
      "## A step's decision",
      valueTable("decision", protocol.decisionSchema),
      "## Why a climb stopped",
      valueTable("status_reason", protocol.stopReasonSchema),
      "## A climb's recommendation",
      valueTable("recommendation", protocol.recommendationSchema),
      "## A guardrail's status",
      valueTable("status", protocol.guardrailStatusSchema),
      "## Triage categories",
      valueTable("category", protocol.triageCategorySchema),
      "## Findings about results",
      findingTable(protocol.RESULT_FINDINGS),
      "## Findings about a case set",
      findingTable(protocol.CASE_SET_FINDINGS),
    ],
    limits: [
      "# Limits",
      "Input over a limit is rejected with a message that names it. The config pages give each key's own maximum.",
      table(
        ["what", "maximum"],
        commentedRows("packages/util/src/limits.ts", LIMITS, (key) => key.endsWith("Bytes")),
      ),
      "## The estimate of parsed size",
      table(
        ["value", "counts as"],
        commentedRows("packages/util/src/parsed-size.ts", PARSED_BYTES, () => true),
      ),
    ],
    metrics: [
      "# Metrics",
      "## Coordinator",
      await metricTable(new Metrics()),
      "## Worker",
      await metricTable(new WorkerMetrics()),
    ],
  };
}

/** The text of each page under docs/reference/, by path. Call it from the repository's root. */
export async function referencePages(): Promise<[path: string, text: string][]> {
  const pages = Object.entries(await sectionsByPage());
  const links = pages.map(([name, [title = ""]]) => `- [${title.slice("# ".length)}](${name}.md)`);
  pages.push(["README", ["# Reference", links.join("\n")]]);
  return pages.map(([name, sections]) => [
    `docs/reference/${name}.md`,
    `${["<!-- Generated from the source by `npm run docs`. Do not edit. -->", ...sections].join("\n\n")}\n`,
  ]);
}
