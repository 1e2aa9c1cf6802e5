import { upstreamNameSchema } from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";
import { type Command, InvalidArgumentError, Option } from "commander";
import { judgeRunCommand } from "./commands/judge-run.ts";
import { type PacketFlags, packetCommand, scoreCommand } from "./commands/judging.ts";
import { reviewInputsCommand } from "./commands/review-inputs.ts";
import { exitWith } from "./exit-codes.ts";
import { KINDS } from "./init/answers.ts";
import { initCommand } from "./init/eval-init.ts";
import {
  JSON_OPTION,
  THRESHOLD,
  TRUST_LOCAL,
  farm,
  intInRange,
  withFarmOptions,
  withReportOptions,
} from "./options.ts";

function withColumnOptions(command: Command): Command {
  return command
    .option("--input-column <name>", "the column that holds the input, if its name is not a usual one")
    .option("--expected-column <name>", "the column that holds the expected answer");
}

function upstreamName(text: string): string {
  if (upstreamNameSchema.safeParse(text).success) return text;
  throw new InvalidArgumentError(
    "Give a built-in upstream, such as anthropic, or a name from the operator's config.",
  );
}

export function addStartingCommands(program: Command): void {
  withColumnOptions(
    program
      .command("eval-init")
      .description("write a working eval; on a terminal, it prompts for missing options")
      .argument("<dir>", "a new or empty folder")
      .addOption(
        new Option("--kind <name>", "the kind of eval (default: classification)").choices(Object.keys(KINDS)),
      )
      .option("--cases <file>", "your own case file, instead of the sample cases"),
  )
    .option(
      "--model <name>",
      "the model that gets the prompt (default: a usual one of the upstream; with --kind or --app, none, and a stand-in app answers)",
    )
    .option("--app", "write a Python app that calls the model, and not only a prompt")
    .option("--judge-model <name>", "the model that judges a rubric, and proposes edits")
    .option("--upstream <name>", "the upstream that serves both models", upstreamName, "anthropic")
    .addOption(
      new Option(
        "--from <file>",
        "convert this promptfoo config, and list what cannot be carried over",
      ).conflicts([
        "kind",
        "cases",
        "inputColumn",
        "expectedColumn",
        "model",
        "app",
        "judgeModel",
        "upstream",
      ]),
    )
    .addOption(JSON_OPTION)
    .action(initCommand);

  const review = program
    .command("review-inputs")
    .description("show every input, report problems with the case set, and split it")
    .argument("<cases>", "a case file, or a config that names one")
    .option(
      "--seed <n>",
      "the seed of the split (default: the config's, or 0)",
      intInRange(0, Number.MAX_SAFE_INTEGER),
    )
    .option("--held-out <split>", "use this split file instead of drawing a split");
  withReportOptions(withColumnOptions(review)).action(reviewInputsCommand);
}

export function addJudgingCommands(program: Command): void {
  const packet = program
    .command("judge-packet")
    .description("write a blinded packet of outputs for a person or a model to judge");
  const packetSubcommand = (name: string, description: string, sample: number): Command =>
    packet
      .command(name)
      .description(description)
      .requiredOption("--output <dir>", "a new or empty folder")
      .option("--sample <n>", "the maximum number of items", intInRange(1, LIMITS.packetItems), sample)
      .option("--held-out <split>", "a split file; use only its held-out and sealed cases")
      .option("--instructions <text>", "what the judge should look for, replacing the default")
      .option(
        "--seed <text>",
        "reproduces a packet; it reveals the sides, so keep it from the judge (default: random)",
      )
      .addOption(THRESHOLD)
      .addOption(JSON_OPTION);
  packetSubcommand("pairwise", "pair the outputs that differ, hiding which one is the baseline's", 200)
    .argument("<baseline>", "a result")
    .argument("<current>", "a result of the same cases")
    .action((baseline: string, current: string, flags: PacketFlags) =>
      packetCommand([baseline, current], flags),
    );
  packetSubcommand("grader", "sample passed and failed outputs, hiding their grades", 50)
    .argument("<result>", "a result")
    .action((result: string, flags: PacketFlags) => packetCommand([result], flags));

  const run = program
    .command("judge-run")
    .description("have a model or a command judge a packet, one item at a time")
    .argument("<packet>", "the --output of judge-packet")
    .requiredOption("--config <file>", "the judge's TOML file")
    .option("--output <file>", "a new file for the verdicts")
    .option("--resume", "judge only the items that --output has no verdict on")
    .option("--dry-run", "only check the config, and print the item count and estimated cost")
    .addOption(TRUST_LOCAL);
  withFarmOptions(run).action(exitWith(judgeRunCommand));

  const score = program
    .command("judge-score")
    .description(
      "score a packet's verdicts, or the labels given in a run's traces: agreement, disagreements and bias",
    )
    .argument(
      "<source>",
      "the --output of judge-packet; or labels: a downloaded file, a run folder or a run's id",
    )
    .argument("[files...]", "one verdict file per judge, or more people's labels")
    .addOption(farm("the farm that has the run"))
    .option(
      "--require-current-preferred",
      "exit with 1 unless each judge prefers the current result, beyond noise and without bias",
    );
  withReportOptions(score).action(exitWith(scoreCommand));
}
