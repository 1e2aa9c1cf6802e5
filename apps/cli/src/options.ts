import {
  configSchema,
  driverChoiceSchema,
  evalNameSchema,
  labelsSchema,
  projectSchema,
} from "@evalfarm/protocol";
import { type Command, InvalidArgumentError, Option } from "commander";
import type * as z from "zod";

const MAX_CONCURRENCY = 1000;

export function intInRange(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`);
  };
}

/** @param expected completes the error message "Give …", as in "a number above 0". */
export function numberMatching(schema: z.ZodType, expected: string): (text: string) => number {
  return (text) => {
    if (text.trim() !== "" && schema.safeParse(Number(text)).success) return Number(text);
    throw new InvalidArgumentError(`Give ${expected}.`);
  };
}

export function repeatable(value: string, previous: string[] = []): string[] {
  return [...previous, value];
}

export function evalName(text: string): string {
  if (evalNameSchema.safeParse(text).success) return text;
  throw new InvalidArgumentError("Give one line of 1 to 200 characters.");
}

export function label(description: string): Option {
  return new Option("--label <key=value>", `${description}; may be repeated`).argParser(
    (text, previous: Record<string, string> | undefined) => {
      const [, key = "", value = ""] = /^([^=_][^=]*)=(.*)$/s.exec(text) ?? [];
      if (Object.hasOwn(previous ?? {}, key)) {
        throw new InvalidArgumentError(`The label ${key} is given twice.`);
      }
      const { data } = labelsSchema.safeParse({ ...previous, [key]: value });
      if (data) return data;
      throw new InvalidArgumentError(
        "Give KEY=VALUE, at most 32 times. A key has up to 63 letters, digits and . _ / -, and a value is one line of up to 200 characters.",
      );
    },
  );
}

export const JSON_OPTION = new Option("--json", "print the result as JSON on stdout, and all else on stderr");

export const TRUST_LOCAL = new Option("--trust-local", "ignored, and accepted so that EvalArc's scripts run");

export const DRIVER = new Option(
  "--driver <name>",
  "the sandbox driver; auto, the default, prefers Docker, or for a local run in the host image, bubblewrap if it enforces as many limits",
).choices(driverChoiceSchema.options);

export const OPERATOR_CONFIG = new Option(
  "--operator-config <file>",
  "a TOML file of upstreams, images, mounts and limits",
).env("EVALFARM_OPERATOR_CONFIG");

const LOCAL_MODEL = new Option(
  "--local-model <url>",
  "an OpenAI-compatible server, such as Ollama, to be the upstream `local`, which costs nothing",
).env("EVALFARM_LOCAL_MODEL");

export const THRESHOLD = new Option("--threshold <n>", "the lowest numeric score that passes")
  .default(1)
  .argParser(numberMatching(configSchema.shape.threshold, "a number"));

export function concurrency(note = ""): Option {
  return new Option(
    "--concurrency <n>",
    `maximum sandboxes at once (default: twice the cores, and more while apps wait on a model${note})`,
  ).argParser(intInRange(1, MAX_CONCURRENCY));
}

export function farm(description: string): Option {
  return new Option(
    "--farm <url>",
    `${description}; several coordinators' URLs may be separated by commas; the token is read from EVALFARM_TOKEN`,
  )
    .env("EVALFARM_URL")
    .argParser((urls) =>
      urls
        .split(",")
        .map((url) => url.trim().replace(/(?:\/v1)?\/*$/, ""))
        .join(","),
    );
}

function project(description: string): Option {
  return new Option("--project <name>", description).env("EVALFARM_PROJECT").argParser((text) => {
    if (text === "" || projectSchema.safeParse(text).success) return text;
    throw new InvalidArgumentError("Give up to 40 lower-case letters, digits, - and _.");
  });
}

/** The options of every command that looks for past runs. */
export function withHistoryOptions(command: Command): Command {
  return command
    .addOption(farm("look for runs on this shared farm"))
    .addOption(project("only this project's runs on the farm"))
    .option("--folder <dir>", "look for run folders in and below this one (default with no farm: here)");
}

export function withReportOptions(command: Command): Command {
  return command
    .option("--output <dir>", "a new or empty folder for the JSON, summary.md and index.html")
    .option("--markdown <file>", "also append summary.md to this file, such as $GITHUB_STEP_SUMMARY")
    .addOption(JSON_OPTION);
}

/** The options of every command that runs jobs. */
export function withFarmOptions(command: Command): Command {
  return command
    .addOption(concurrency("; 2048 attempts with --farm"))
    .addOption(DRIVER)
    .addOption(OPERATOR_CONFIG)
    .addOption(LOCAL_MODEL)
    .addOption(farm("submit to this shared farm instead of running locally"))
    .addOption(project("the project on the farm, if the token has several"))
    .option("--detach", "submit the run to the farm, print its id and exit; needs no --output")
    .addOption(JSON_OPTION);
}
