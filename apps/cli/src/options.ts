import { driverChoiceSchema, projectSchema } from "@evalfarm/protocol";
import { type Command, InvalidArgumentError, Option } from "commander";
import type * as z from "zod";

const MAX_CONCURRENCY = 1000;

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

/** @param wanted as in "a share between 0 and 1". */
export function numberIn(schema: z.ZodType, wanted: string): (text: string) => number {
  return (text) => {
    if (text.trim() !== "" && schema.safeParse(Number(text)).success) return Number(text);
    throw new InvalidArgumentError(`Give ${wanted}.`);
  };
}

export function repeatable(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function json(): Option {
  return new Option("--json", "print the result as JSON on stdout, and all else on stderr");
}

export function driver(): Option {
  return new Option("--driver <name>", "what makes the sandboxes (default: auto)").choices(
    driverChoiceSchema.options,
  );
}

export function concurrency(): Option {
  return new Option(
    "--concurrency <n>",
    "sandboxes at one time (default: twice the cores, and more for apps that wait on a model)",
  ).argParser(wholeNumber(1, MAX_CONCURRENCY));
}

export function operatorConfig(): Option {
  return new Option("--operator-config <file>", "a TOML file of upstreams, images, mounts and limits").env(
    "EVALFARM_OPERATOR_CONFIG",
  );
}

export function farm(about: string): Option {
  return new Option("--farm <url>", `${about}; the token is read from EVALFARM_TOKEN`)
    .env("EVALFARM_URL")
    .argParser((url) => url.trim().replace(/(?:\/v1)?\/*$/, ""));
}

export function project(about: string): Option {
  return new Option("--project <name>", about).env("EVALFARM_PROJECT").argParser((text) => {
    if (text === "" || projectSchema.safeParse(text).success) return text;
    throw new InvalidArgumentError("Give up to 40 lower-case letters, digits, - and _.");
  });
}

export function withReportOptions(command: Command): Command {
  return command
    .option("--output <dir>", "a new or empty folder for the JSON, summary.md and index.html")
    .option("--markdown <file>", "also append summary.md to this file, such as $GITHUB_STEP_SUMMARY")
    .addOption(json());
}

/** Those of every command that runs jobs. */
export function withFarmOptions(command: Command): Command {
  return command
    .addOption(concurrency())
    .addOption(driver())
    .addOption(operatorConfig())
    .addOption(farm("submit to this coordinator, in place of a private one"))
    .addOption(project("the farm's project, where the token has several"))
    .option("--detach", "leave the run to the farm, and print its id")
    .addOption(json());
}

export function trustLocal(): Option {
  return new Option("--trust-local", "accepted for EvalArc's scripts; commands are sandboxed anyway");
}
