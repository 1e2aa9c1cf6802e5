import { repeatsSchema } from "@evalfarm/protocol";
import { Argument, Command, Option } from "commander";
import manifest from "../package.json" with { type: "json" };
import type { DoctorFlags } from "./commands/doctor.ts";
import { type RunFlags, runCommand } from "./commands/run.ts";
import { CONFIG_KINDS, type ConfigKind, jsonSchemaOf } from "./commands/schema.ts";
import { traceCommand } from "./commands/trace.ts";
import { addStartingCommands, addJudgingCommands } from "./eval-program.ts";
import { addExamples } from "./examples.ts";
import { exitWith } from "./exit-codes.ts";
import { addAdminCommands, addRunsCommands, addServiceCommands } from "./farm-program.ts";
import {
  DRIVER,
  JSON_OPTION,
  TRUST_LOCAL,
  evalName,
  intInRange,
  label,
  repeatable,
  withFarmOptions,
} from "./options.ts";
import { addReviewCommands } from "./review-program.ts";

function withRunFolderOptions(command: Command): Command {
  command
    .option("--output <dir>", "a new or empty folder for the results")
    .option("--resume", "continue the run in --output: run what is missing or ended in error")
    .option(
      "--dry-run",
      "only check the config, and print the run's size and its cost as estimated from earlier runs",
    )
    .option("--variant <name>", "run only this variant; a climb needs it if there are several")
    .option("--name <name>", "the eval's name, overriding the config (default: its folder's)", evalName)
    .addOption(
      new Option("--branch <name>", "the branch to record (default: git's, or the CI job's)").env(
        "EVALFARM_BRANCH",
      ),
    )
    .addOption(label("a label to find the run by"));
  return withFarmOptions(command);
}

function withRunOptions(command: Command): Command {
  const repeats = intInRange(1, repeatsSchema.maxValue ?? 1);
  command
    .argument("<config>", "a TOML file or, with --agent, a folder of tasks in Harbor's format")
    .option(
      "--agent <name>",
      "what attempts the tasks, overriding the config: oracle, nop, claude-code, codex or mini-swe-agent; NAME@VERSION pins one",
    )
    .option("--model <name>", "the agent's model, overriding the config")
    .option("--upstream <name>", "the upstream that serves the agent's model, overriding the config")
    .option("--repeats <n>", "attempts per case, overriding the config", repeats)
    .option(
      "--reuse <dir-or-id>",
      "take this earlier sweep's results for work that is the same; may be repeated. A climb takes only its baseline. With --dry-run, a worker says what would be reused, for which it needs the image and the keys",
      repeatable,
    );
  return withRunFolderOptions(command);
}

function withCaseOptions(command: Command): Command {
  return command
    .option(
      "--limit <n>",
      "run only a seeded, stratified sample of n cases; a larger n adds to it",
      intInRange(1, Number.MAX_SAFE_INTEGER),
    )
    .option("--case <glob>", "run only the cases whose id matches; may be repeated", repeatable);
}

const ROOT_HELP = `
Exit codes:
  0    the sweep is complete, whatever its scores; a gate passed; or a merge is recommended
  1    a gate failed, an audit has findings, or a merge is not recommended
  2    a config, command, safety or infrastructure failure, or an incomplete run
  130  interrupted; continue with --resume

Environment, besides the variables that options name:
  EVALFARM_LOG          the log level: info by default; debug adds a line per result
  EVALFARM_DEBUG        if set, a failure prints its stack trace
  EVALFARM_REDIS_IMAGE  the image of a local run's Redis if none is on PATH (redis:7-alpine); needs busybox
  EVALFARM_RELAY_IMAGE  an image with Node, for the container that relays model calls; in pods, with sh and tar too
  EVALFARM_SANDBOX_NAMESPACE  where the kubernetes driver creates pods (evalfarm-sandboxes)
  EVALFARM_TASK_NAMESPACE     where it creates agent tasks' pods, which run as root; if unset, it runs none
  XDG_CACHE_HOME        its evalfarm folder has compiled code, up to 7 MB a command, and may be deleted (~/.cache)
  DOCKER_HOST, DOCKER_CONTEXT, DOCKER_TLS_VERIFY, DOCKER_CERT_PATH and NO_COLOR have their usual meanings.`;

const DOCTOR_HELP = `
The docker driver needs Docker 20.10 or later, or Podman 5 with its API service running.
  A rootless engine limits memory, CPU and processes only under cgroup v2 with systemd delegation,
  needs 65,536 subordinate ids, and cannot mount a folder that contains another file system.
  On Podman, an image needs /bin/sh and a mount's paths no comma, colon or quote. Running out of
  memory is reported when the command ends, and a mount that the engine cannot see appears empty.
  From macOS or another processor there is no host image, and the relay's image is node:22-slim.
  With a runtime, an image that has no shell, or a task, each sandbox gets a relay of its own.

The bubblewrap driver needs Linux on x86-64 or arm64, unprivileged user namespaces, and bubblewrap
0.5 or later, not setuid.
  Before 0.7, it limits each file's size but not a folder's.
  Without a cgroup, its process limit needs Linux 5.14.
  On Ubuntu 24.04, AppArmor blocks it until kernel.apparmor_restrict_unprivileged_userns is 0. From
  25.04, AppArmor blocks the nested bubblewrap that model calls and root need, so use Docker.

The kubernetes driver needs a worker in a pod of Kubernetes 1.30 or later, with the role in k8s/, and a
network plugin that enforces NetworkPolicy. Only --driver kubernetes checks it, and then not Redis.
  There are no mounts, builds or host image. An image needs /bin/sh, and its VOLUMEs have no cap.
  A pod takes seconds to start, and is sent its own copy of the workspace through the API server.
  One that is evicted or cut off is retried. So is one that finds no room in four minutes, which costs
  no try while other sandboxes hold the room.
  For a private registry, give imagePullSecrets to each namespace's default service account.
  A task needs a docker_image whose USER is root, with tar, and with util-linux's setpriv to run as
  another user. It can have no Compose file. Its entrypoint starts before its files arrive, and its
  files are copied and checked by the image's own programs, which a root agent can replace.
  The entrypoint does not get [sandbox.env], which is kept out of the cluster's records.
  A root agent can fill its node's disk through the pod's termination log, which no cap covers.
  A task with a Compose file or another USER is left to a Docker worker, if the farm has one.`;

export function buildProgram(): Command {
  const program = new Command("evalfarm")
    .description("Run evals and hill climbs with every command in a fresh sandbox.")
    .version(manifest.version)
    .addHelpText("after", ROOT_HELP)
    .enablePositionalOptions()
    .configureOutput({
      outputError: (text, write) =>
        write(`${text.replace(/^error:/, "evalfarm:").replaceAll("\n", " ")}See --help.\n`),
    })
    .exitOverride();

  addStartingCommands(program);

  withCaseOptions(withRunOptions(program.command("sweep")))
    .description("run every case × repeat × variant")
    .action(exitWith((config: string, flags: RunFlags) => runCommand("sweep", config, flags)));

  withCaseOptions(withRunFolderOptions(program.command("audit")))
    .description("test the eval itself: its references, its grader, and whether answers can be found")
    .argument("<config>", "a TOML file, or a folder of tasks in Harbor's format")
    .option(
      "--repeats <n>",
      "how often each reference is graded (default: 10; 3 by a model; 2 by built-in checks)",
      intInRange(2, repeatsSchema.maxValue ?? 2),
    )
    .action(
      exitWith((config: string, flags: RunFlags) => runCommand("sweep", config, { ...flags, audit: true })),
    );

  withRunOptions(program.command("hillclimb-run"))
    .description("propose edits, and keep those that hold on unseen cases")
    .option("--from <dir>", "start from an earlier climb's kept version, split and history")
    .addOption(TRUST_LOCAL)
    .action(exitWith((config: string, flags: RunFlags) => runCommand("climb", config, flags)));

  withRunFolderOptions(program.command("regrade"))
    .description("grade a run's stored outputs again, without running the app")
    .argument("<dir>", "a run folder")
    .requiredOption("--config <file>", "the config with the new grader or answers")
    .option("--fresh", "also run those of [[graders]] that have not changed")
    .option("--case <glob>", "run only the cases whose id matches; may be repeated", repeatable)
    .action(
      exitWith((regrade: string, { config, ...flags }: RunFlags & { config: string }) =>
        runCommand("sweep", config, { ...flags, regrade }),
      ),
    );

  addReviewCommands(program);
  addJudgingCommands(program);

  program
    .command("trace")
    .description("print one attempt from a run folder")
    .argument("<dir>", "a run folder")
    .argument("<case>", "a case's id")
    .option("--repeat <n>", "the repeat, counted from 1", intInRange(1, Number.MAX_SAFE_INTEGER))
    .option("--variant <name>", "the variant's name")
    .option("--version <name>", "a climb's version, such as 00-baseline or 03")
    .option("--measurement <name>", "a climb's measurement of the version, such as main or final-03")
    .addOption(JSON_OPTION)
    .action(traceCommand);

  program
    .command("doctor")
    .description(
      "check the drivers, Redis and resource limits on this machine, and say how to fix what fails",
    )
    .addOption(DRIVER)
    .addOption(JSON_OPTION)
    .addHelpText("after", DOCTOR_HELP)
    .action(
      exitWith(async (flags: DoctorFlags) => (await import("./commands/doctor.ts")).doctorCommand(flags)),
    );

  program
    .command("schema")
    .description("print a config's JSON Schema, for completion in editors")
    .addArgument(
      new Argument("[kind]", "the kind of config").choices(Object.keys(CONFIG_KINDS)).default("eval"),
    )
    .action((kind: ConfigKind) => void process.stdout.write(jsonSchemaOf(kind)));

  addRunsCommands(program);
  addServiceCommands(program);
  addAdminCommands(program);
  addExamples(program);

  return program;
}
