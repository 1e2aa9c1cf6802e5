import { configSchema, roleSchema } from "@evalfarm/protocol";
import { type Command, Option } from "commander";
import type * as Admin from "./commands/admin.ts";
import { type RunAction, type RunsFlags, actOnRun, listRuns } from "./commands/runs.ts";
import type * as Serve from "./commands/serve.ts";
import { exitWith } from "./exit-codes.ts";
import {
  DRIVER,
  JSON_OPTION,
  OPERATOR_CONFIG,
  concurrency,
  farm,
  intInRange,
  numberMatching,
  project,
  repeatable,
} from "./options.ts";

const port = intInRange(0, 65_535);
const REDIS = new Option("--redis <url>", "the farm's Redis: redis:// or rediss://, with any password")
  .env("EVALFARM_REDIS_URL")
  .makeOptionMandatory();

// Imported lazily, so that the other commands start without loading the farm's code.
const admin = (): Promise<typeof Admin> => import("./commands/admin.ts");
const serve = (): Promise<typeof Serve> => import("./commands/serve.ts");

export function addServiceCommands(program: Command): void {
  program
    .command("coordinator")
    .description(
      "serve a shared farm's API and dashboard; also accepts EVALFARM_TOKEN as an admin token and EVALFARM_WORKER_TOKEN as a worker token",
    )
    .requiredOption("--store <dir>", "where runs, blobs and tokens are kept")
    .addOption(REDIS)
    .addOption(OPERATOR_CONFIG)
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--port <n>", "the port to listen on; 0 picks a free one", port, 7400)
    .action(async (flags: Serve.CoordinatorFlags) => (await serve()).coordinatorCommand(flags));

  program
    .command("worker")
    .description("run a shared farm's jobs on this machine")
    .addOption(farm("the coordinator").makeOptionMandatory())
    .addOption(REDIS)
    .addOption(DRIVER)
    .addOption(concurrency())
    .addOption(OPERATOR_CONFIG)
    .option("--allow-host-image", "let runs use this machine's /usr and interpreters as their image")
    .option("--allow-mount <dir>", "let runs mount this folder, read-only; may be repeated", repeatable)
    .option("--allow-runtime <name>", "let runs choose this Docker runtime; may be repeated", repeatable)
    .option("--metrics-port <n>", "serve /metrics, /healthz and /readyz on this port", port)
    .option("--metrics-host <address>", "the address to serve them on", "127.0.0.1")
    .option(
      "--drain-seconds <n>",
      "how long running jobs may take to finish after SIGTERM",
      intInRange(0, 7 * 86_400),
      600,
    )
    .action(async (flags: Serve.WorkerFlags) => (await serve()).workerCommand(flags));
}

export function addRunsCommands(program: Command): void {
  const runs = program.command("runs").description("list and manage the runs of a shared farm");
  const farmCommand = (name: string, description: string): Command =>
    runs
      .command(name)
      .description(description)
      .addOption(farm("the coordinator").makeOptionMandatory())
      .addOption(JSON_OPTION);
  const runIdCommand = (action: RunAction, description: string): Command =>
    farmCommand(action, description)
      .argument("<id>", "a run's id, or its first four or more characters")
      .action(exitWith((id: string, flags: RunsFlags) => actOnRun(action, id, flags)));

  farmCommand("list", "list runs, newest first")
    .addOption(project("list only this project's runs"))
    .option("--limit <n>", "the maximum number of runs", intInRange(1, 10_000), 50)
    .action(listRuns);
  runIdCommand("show", "print a run's state and results so far");
  runIdCommand("watch", "follow a run to its end, and exit with its exit code");
  runIdCommand("fetch", "write the folder of a run that has stopped")
    .option("--output <dir>", "a new folder, or the run's own (default: runs/ID)")
    .option("--apply", "also apply a climb's kept edits, if it recommends a merge")
    .option("--workspace <dir>", "where --apply writes (default: the one that you submitted)");
  runIdCommand("cancel", "stop a run and kill its sandboxes; it can be resumed");
  runIdCommand("resume", "run what is missing, and follow it")
    .option(
      "--budget-usd <dollars>",
      "replaces the run's budget",
      numberMatching(configSchema.shape.budget_usd, "an amount above 0"),
    )
    .option("--detach", "exit without following the run");
  runIdCommand("delete", "delete a run that has stopped, and free its blobs");
}

export function addAdminCommands(program: Command): void {
  const token = program.command("token").description("manage who may use a shared farm");
  const tokenCommand = (name: string, description: string): Command =>
    token
      .command(name)
      .description(description)
      .option("--store <dir>", "edit the coordinator's store directly, which needs no token")
      .addOption(farm("or go through the coordinator, as an admin"))
      .addOption(JSON_OPTION);
  tokenCommand("create", "create a token, and print its secret once")
    .requiredOption("--name <user>", "the token's owner; tokens with one name count as one user")
    .addOption(
      new Option("--role <role>", "what the token may do").choices(roleSchema.options).default("member"),
    )
    .option(
      "--project <name>",
      "a project that a member or viewer may use; may be repeated (default: default)",
      repeatable,
    )
    .action(async (flags: Admin.NewTokenFlags) => (await admin()).createToken(flags));
  tokenCommand("list", "list the tokens").action(async (flags: Admin.TokenFlags) =>
    (await admin()).listTokens(flags),
  );
  tokenCommand("revoke", "revoke a token, with immediate effect")
    .argument("<id>", "the token's id, from `token list`")
    .action(async (id: string, flags: Admin.TokenFlags) => (await admin()).revokeToken(id, flags));

  program
    .command("backup")
    .description("copy a farm's store, also while it runs")
    .requiredOption("--store <dir>", "the coordinator's store")
    .requiredOption("--output <dir>", "a new or empty folder")
    .addOption(JSON_OPTION)
    .action(async (flags: { store: string; output: string; json?: boolean }) =>
      (await admin()).copyCommand("backup", flags.store, flags.output, flags),
    );
  program
    .command("restore")
    .description("create a store from a backup")
    .argument("<backup>", "a folder that `backup` wrote")
    .requiredOption("--store <dir>", "a new or empty folder")
    .addOption(JSON_OPTION)
    .action(async (backup: string, flags: { store: string; json?: boolean }) =>
      (await admin()).copyCommand("restore", backup, flags.store, flags),
    );
}
