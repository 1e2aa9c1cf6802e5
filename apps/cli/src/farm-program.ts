import { configSchema, roleSchema, runStatusSchema } from "@evalfarm/protocol";
import { type Command, Option } from "commander";
import type * as Admin from "./commands/admin.ts";
import { type RunAction, type RunsFlags, actOnRun } from "./commands/runs.ts";
import type * as Serve from "./commands/serve.ts";
import { exitWith } from "./exit-codes.ts";
import type * as History from "./history/list-runs.ts";
import {
  DRIVER,
  JSON_OPTION,
  OPERATOR_CONFIG,
  concurrency,
  farm,
  intInRange,
  label,
  numberMatching,
  repeatable,
  withHistoryOptions,
} from "./options.ts";

const port = intInRange(0, 65_535);
const REDIS = new Option(
  "--redis <url>",
  "the farm's Redis: redis://:PASSWORD@HOST, or redis+sentinel://:PASSWORD@HOST:PORT,HOST:PORT/MASTER with any ?sentinel_password=; rediss for TLS. A cluster, a replica and a server that evicts keys are refused",
)
  .env("EVALFARM_REDIS_URL")
  .makeOptionMandatory();

function store(description: string): Option {
  return new Option(
    "--store <location>",
    `a folder or a postgres:// URL, which also reads the PG* variables: ${description}`,
  ).env("EVALFARM_STORE");
}

function blobs(more: string): Option {
  const s3 =
    "s3://BUCKET/PREFIX, with AWS's usual variables and credentials, and AWS_ENDPOINT_URL for another server";
  return new Option(
    "--blobs <location>",
    `where files and long outputs are kept: a folder, or ${s3}; ${more}`,
  ).env("EVALFARM_BLOBS");
}

// Imported lazily, so that the other commands start without loading the farm's code.
const admin = (): Promise<typeof Admin> => import("./commands/admin.ts");
const history = (): Promise<typeof History> => import("./history/list-runs.ts");
const serve = (): Promise<typeof Serve> => import("./commands/serve.ts");

export function addServiceCommands(program: Command): void {
  program
    .command("coordinator")
    .description(
      "serve a shared farm's API and dashboard; also accepts EVALFARM_TOKEN as an admin token and EVALFARM_WORKER_TOKEN as a worker token",
    )
    .addOption(
      store(
        "where runs and tokens are kept; several coordinators can share a database",
      ).makeOptionMandatory(),
    )
    .addOption(
      blobs(
        "the key must get, put, delete and list there, and the bucket should expire incomplete multipart uploads; the store remembers the location, and refuses another (default: where they were, or `blobs` in the store's folder)",
      ),
    )
    .addOption(REDIS)
    .addOption(OPERATOR_CONFIG)
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--port <n>", "the port to listen on; 0 picks a free one", port, 7400)
    .option(
      "--tls-cert <file>",
      "serve HTTPS with this certificate chain, in PEM; clients trust a private CA through NODE_EXTRA_CA_CERTS",
    )
    .option("--tls-key <file>", "the certificate's private key, in PEM")
    .option(
      "--advertise <url>",
      "where the other coordinators reach this one (default: --host and --port, with the machine's first address for 0.0.0.0)",
    )
    .action(async (flags: Serve.CoordinatorFlags) => (await serve()).coordinatorCommand(flags));

  program
    .command("worker")
    .description("run a shared farm's jobs on this machine; SIGTERM drains it, and SIGINT stops it at once")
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
  const runs = program
    .command("runs")
    .description("find runs in folders or on a shared farm, and manage a farm's");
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

  const historyCommand = (name: string, description: string, limit: number): Command =>
    withHistoryOptions(runs.command(name).description(description))
      .option("--branch <name>", "only the runs of this branch")
      .addOption(label("only the runs with this label"))
      .option("--limit <n>", "the maximum number of runs", intInRange(1, 10_000), limit)
      .addOption(JSON_OPTION);

  historyCommand("list", "list runs, newest first", 50)
    .option("--name <name>", "only the runs of this eval")
    .addOption(
      new Option("--status <status>", "only the runs in this state").choices(runStatusSchema.options),
    )
    .option(
      "--search <words>",
      "only the runs with all these in their id, name, config, branch, commit, labels or user",
    )
    .action(async (flags: History.ListFlags) => (await history()).listCommand(flags));
  historyCommand("trend", "print each variant's score in an eval's latest complete sweeps, oldest first", 30)
    .argument("<name>", "the eval's name")
    .action(async (name: string, flags: History.ListFlags) => (await history()).trendCommand(name, flags));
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
      .addOption(
        store("edit the coordinator's store directly, which needs no token, as when the admin's is lost"),
      )
      .addOption(farm("or go through the coordinator, as an admin"))
      .addOption(JSON_OPTION)
      .hook("preAction", (command) => {
        const isFromEnv = command.getOptionValueSource("store") === "env";
        if (isFromEnv && command.getOptionValueSource("farm") === "cli") {
          command.setOptionValue("store", undefined);
        }
      });
  tokenCommand("create", "create a token, and print its secret once; the store keeps only its hash")
    .requiredOption("--name <user>", "the token's owner; tokens with one name count as one user")
    .addOption(
      new Option(
        "--role <role>",
        "a viewer reads its projects' runs; a member also submits runs and manages its own; a worker takes jobs from every project; an admin can do everything",
      )
        .choices(roleSchema.options)
        .default("member"),
    )
    .option(
      "--project <name>",
      "a project that a member or viewer may use, which need not exist yet; may be repeated (default: default)",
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
    .description(
      "copy a store that is in a folder, also while its farm runs, with its blobs wherever they are, and check its database and every blob",
    )
    .requiredOption("--store <dir>", "the coordinator's store")
    .requiredOption("--output <dir>", "a new or empty folder")
    .addOption(JSON_OPTION)
    .action(async (flags: { store: string; output: string; json?: boolean }) =>
      (await admin()).copyCommand("backup", flags.store, flags.output, flags),
    );
  program
    .command("restore")
    .description(
      "create a store from a backup, with the same checks; unlike deleting runs, this compacts the database; tokens that were revoked after the backup work again, so revoke them again",
    )
    .argument("<backup>", "a folder that `backup` wrote")
    .requiredOption("--store <dir>", "a new or empty folder")
    .addOption(JSON_OPTION)
    .action(async (backup: string, flags: { store: string; json?: boolean }) =>
      (await admin()).copyCommand("restore", backup, flags.store, flags),
    );
  program
    .command("migrate")
    .description(
      "copy a stopped farm, of this release or an earlier one, into Postgres; it leaves the source as it is, checks every blob and counts every row, and may be interrupted and run again",
    )
    .requiredOption(
      "--from <dir>",
      "a coordinator's store, or a backup; TMPDIR needs room for a copy of its store.db",
    )
    .addOption(
      new Option("--store <url>", "an empty database: postgres://USER@HOST/DATABASE")
        .env("EVALFARM_STORE")
        .makeOptionMandatory(),
    )
    .addOption(blobs("it must be no other farm's").makeOptionMandatory())
    .addOption(JSON_OPTION)
    .action(exitWith(async (flags: Admin.MigrateFlags) => (await admin()).migrateCommand(flags)));
}
