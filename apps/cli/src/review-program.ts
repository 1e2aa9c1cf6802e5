import { DEFAULT_SATURATION } from "@evalfarm/decision";
import {
  healthOptionsSchema,
  namedObjectiveSchema,
  resultFormatSchema,
  rulesSchema,
} from "@evalfarm/protocol";
import { type Command, Option } from "commander";
import type { ExportFlags } from "./commands/export.ts";
import { climbReviewCommand, diffCommand, healthCommand } from "./commands/reviews.ts";
import { verifyCommand } from "./commands/verify.ts";
import { exitWith } from "./exit-codes.ts";
import {
  THRESHOLD,
  intInRange,
  label,
  numberMatching,
  repeatable,
  withHistoryOptions,
  withReportOptions,
} from "./options.ts";

const RESULT =
  "an Inspect log, promptfoo's JSON, JUnit XML, a climb's results/NN.json, or a sweep's or Harbor job's DIR or DIR#variant";
const SHARE = "a share between 0 and 1, such as 0.05";
const { shape } = rulesSchema;
const DEFAULTS = rulesSchema.parse({});

function choice(flag: string, description: string, key: "rules" | "objective" | "cost_metric"): Option {
  const { options } = key === "objective" ? namedObjectiveSchema : shape[key].unwrap();
  return new Option(flag, description).choices(options).default(DEFAULTS[key]);
}

const RULES = choice("--rules <name>", "paired allows for noise; strict fails on any lost pass", "rules");
const COST_METRIC = choice("--cost-metric <name>", "what counts as cost", "cost_metric");
const HELD_OUT = new Option("--held-out <split>", "a split file, unless the results record their splits");
const MIN_EFFECT = new Option("--min-effect <share>", "the smallest change that matters").argParser(
  numberMatching(shape.min_effect, SHARE),
);
const FORMAT = new Option("--format <name>", "reject results in any other format")
  .choices(resultFormatSchema.options)
  .default("auto");

function withResultOptions(command: Command): Command {
  return withReportOptions(
    command
      .option("--cases <manifest>", "a case manifest, for suites, groups and sources")
      .option("--exclude-cases <glob>", "leave out the cases whose id matches; may be repeated", repeatable)
      .addOption(FORMAT)
      .addOption(THRESHOLD),
  );
}

/** The commands that only read saved results, and so need neither Redis nor a sandbox. */
export function addReviewCommands(program: Command): void {
  const review = program
    .command("hillclimb-review")
    .description("apply a climb's rules to saved results")
    .argument("<baseline>", RESULT)
    .argument("<steps...>", "the result after each proposed change, in order")
    .addOption(HELD_OUT)
    .addOption(RULES)
    .addOption(choice("--objective <name>", "what the climb optimises", "objective").default(undefined))
    .option(
      "--config <file>",
      "take `objective` and [[guardrails]] from this TOML file, such as the eval's config",
    )
    .addOption(COST_METRIC)
    .option(
      "--max-cost-ratio <n>",
      "the maximum cost of a merge, as a multiple of the baseline's",
      numberMatching(shape.max_cost_ratio, "a number above 0"),
      DEFAULTS.max_cost_ratio,
    )
    .option(
      "--max-quality-drop <share>",
      "the maximum loss of score that a saving may cause",
      numberMatching(shape.max_quality_drop, SHARE),
      DEFAULTS.max_quality_drop,
    )
    .addOption(MIN_EFFECT)
    .option(
      "--stall-after <n>",
      "triage the failures after this many steps without a keep",
      intInRange(1, 1000),
      DEFAULTS.stall_after,
    )
    .option("--harness <paths...>", "the final prompts and code, to search for held-out and sealed case text")
    .option(
      "--leak-min-chars <n>",
      "the minimum length of case text that counts as a leak",
      intInRange(4, 10_000),
      DEFAULTS.leak_min_chars,
    );
  withResultOptions(review).action(exitWith(climbReviewCommand));

  const diff = program
    .command("diff")
    .description("compare two results case by case, and exit with 1 if the second is worse")
    .usage("[options] <baseline> <current>, or --baseline <branch> <current>")
    .argument("<baseline>", `${RESULT}; or a sweep's ID or ID#variant`)
    .argument("[current]", "a result of the same eval. Two sweeps' variants are matched by name")
    .option("--baseline <branch>", "compare with this branch's latest other complete sweep of the same name")
    .option("--name <name>", "with --baseline: the eval's name (default: the current run's)")
    .addOption(label("with --baseline: a label that the baseline must have"))
    .addOption(HELD_OUT)
    .addOption(RULES)
    .option(
      "--config <file>",
      "take `objective` and [[guardrails]] from this TOML file; by default, from the current sweep",
    )
    .addOption(COST_METRIC);
  withResultOptions(withHistoryOptions(diff)).action(exitWith(diffCommand));

  const health = program
    .command("eval-health")
    .description("report findings that could make an eval's score misleading")
    .argument("<results...>", RESULT)
    .option("--ordered", "the results are listed from the weakest model or effort to the strongest")
    .addOption(MIN_EFFECT)
    .option(
      "--saturation <share>",
      "the score at which an eval counts as saturated",
      numberMatching(healthOptionsSchema.shape.saturation, SHARE),
      DEFAULT_SATURATION,
    )
    .option("--harness <paths...>", "the app's prompts and code, to search for what the grader requires")
    .option("--require-healthy", "exit with 1 if there is a warning");
  withResultOptions(health).action(exitWith(healthCommand));

  const verify = program
    .command("verify")
    .description(
      "check a finished folder's hashes, and recompute its verdicts under the rules that decided them",
    )
    .argument("<dir>", "the --output of a sweep, a climb or hillclimb-review, diff or eval-health");
  withReportOptions(verify).action(exitWith(verifyCommand));

  program
    .command("view")
    .description("serve the dashboard over local run folders, to this machine only and with no sign-in")
    .argument(
      "<folder>",
      "a run folder, or any folder with runs below it; new ones appear as they are written",
    )
    .option("--port <n>", "the port to listen on; 0 picks a free one", intInRange(0, 65_535), 7401)
    .action(async (folder: string, flags: { port: number }) =>
      (await import("./commands/view.ts")).viewCommand(folder, flags),
    );

  program
    .command("export")
    .description("write a run's attempts for a spreadsheet, a CI server or a trajectory viewer")
    .argument("<dir>", "a run folder")
    .option(
      "--csv <file>",
      "write CSV, in UTF-8 with a byte order mark, with a row per attempt. `passed` is 1, 0, or empty for an error; then come `score`, `tags`, and `check:NAME` and `metric:NAME` for the 200 commonest. Text that starts like a formula gets a leading ', even an output of -5",
    )
    .option(
      "--junit <file>",
      "write JUnit XML, with a testsuite per variant and a testcase per attempt, with those values as properties",
    )
    .addOption(
      new Option("--format <format>", "print each attempt's trajectory, as a line of JSON").choices(["atif"]),
    )
    .option("--output <dir>", "with --format: write a file per attempt to this new folder instead")
    .action(async (folder: string, flags: ExportFlags) =>
      (await import("./commands/export.ts")).exportCommand(folder, flags),
    );
}
