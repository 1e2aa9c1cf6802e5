import { configSchema, upstreamNameSchema } from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";
import { type Command, InvalidArgumentError, Option } from "commander";
import { type JudgeRunFlags, judgeRunCommand } from "./commands/judge-run.ts";
import { type PacketFlags, type ScoreFlags, packetCommand, scoreCommand } from "./commands/judging.ts";
import { type InputsFlags, reviewInputsCommand } from "./commands/review-inputs.ts";
import type { Finish } from "./exit-codes.ts";
import { type InitFlags, KINDS } from "./init/answers.ts";
import { initCommand } from "./init/eval-init.ts";
import { json, numberIn, trustLocal, wholeNumber, withFarmOptions, withReportOptions } from "./options.ts";

function withColumnOptions(command: Command): Command {
  return command
    .option("--input-column <name>", "the column that holds the input, where its name does not tell")
    .option("--expected-column <name>", "the one that holds the answer");
}

function upstreamName(text: string): string {
  if (upstreamNameSchema.safeParse(text).success) return text;
  throw new InvalidArgumentError("Give anthropic, openai, or a name from the operator's config.");
}

/** The commands that start an eval. */
export function addStartingCommands(program: Command, finish: Finish): void {
  withColumnOptions(
    program
      .command("eval-init")
      .description("write a working eval; on a terminal, it asks what the flags leave open")
      .argument("<dir>", "a new or empty folder")
      .addOption(new Option("--kind <name>", "what it measures").choices(Object.keys(KINDS)))
      .option("--cases <file>", "your own case file, in place of the examples"),
  )
    .option("--model <name>", "the model that the app calls (default: none, and a stand-in answers)")
    .option("--judge-model <name>", "the model that judges a rubric, and proposes edits")
    .option("--upstream <name>", "who serves those", upstreamName, "anthropic")
    .addOption(json())
    .action((folder: string, flags: InitFlags) => initCommand(folder, flags).then(finish));

  const review = program
    .command("review-inputs")
    .description("show every input, say what is wrong with the set, and split it")
    .argument("<cases>", "a case file, or a config that names one")
    .option(
      "--seed <n>",
      "for the split (default: the config's, or 0)",
      wholeNumber(0, Number.MAX_SAFE_INTEGER),
    )
    .option("--held-out <split>", "a split file, in place of a new split");
  withReportOptions(withColumnOptions(review)).action((path: string, flags: InputsFlags) =>
    reviewInputsCommand(path, flags).then(finish),
  );
}

export function addJudgingCommands(program: Command, finish: Finish): void {
  const packet = program
    .command("judge-packet")
    .description("blind some outputs, for a person or a model to judge");
  const packing = (name: string, about: string, sample: number): Command =>
    packet
      .command(name)
      .description(about)
      .requiredOption("--output <dir>", "a new or empty folder")
      .option("--sample <n>", "at most this many items", wholeNumber(1, LIMITS.packetItems), sample)
      .option("--held-out <split>", "a split file; only its held-out and sealed cases are taken")
      .option("--instructions <text>", "what the judge is to look for, in place of the usual words")
      .option("--seed <text>", "for the same packet again; keep it from the judge (default: random)")
      .option(
        "--threshold <n>",
        "the least numeric score that passes",
        numberIn(configSchema.shape.threshold, "a number"),
        1,
      )
      .addOption(json());
  packing("pairwise", "pairs of outputs, with no sign of which is the baseline's", 200)
    .argument("<baseline>", "a result")
    .argument("<current>", "a result of the same cases")
    .action((baseline: string, current: string, flags: PacketFlags) =>
      packetCommand([baseline, current], flags).then(finish),
    );
  packing("grader", "graded outputs, without their grades", 50)
    .argument("<result>", "a result")
    .action((result: string, flags: PacketFlags) => packetCommand([result], flags).then(finish));

  const run = program
    .command("judge-run")
    .description("have a model or a command judge a packet, one item at a time")
    .argument("<packet>", "the --output of judge-packet")
    .requiredOption("--config <file>", "the judge's TOML file")
    .option("--output <file>", "a new file for the verdicts")
    .option("--resume", "judge only the items that --output has no verdict on")
    .option(
      "--dry-run",
      "check the config and print the number of items and their likely cost, and run nothing",
    )
    .addOption(trustLocal());
  withFarmOptions(run).action((folder: string, flags: JudgeRunFlags) =>
    judgeRunCommand(folder, flags).then(finish),
  );

  const score = program
    .command("judge-score")
    .description("unblind verdicts: preference, position bias, agreement and disagreements")
    .argument("<packet>", "the --output of judge-packet")
    .argument("<verdicts...>", "a file from each judge")
    .option(
      "--require-current-preferred",
      "exit with 1 unless each judge prefers the current result, beyond noise and without bias",
    );
  withReportOptions(score).action((folder: string, paths: string[], flags: ScoreFlags) =>
    scoreCommand(folder, paths, flags).then(finish),
  );
}
