import { findGraderConflict } from "@evalfarm/graders";
import {
  type Config,
  HOST_IMAGE,
  findRulesConflict,
  isCommand,
  placeholdersIn,
  type SandboxTable,
} from "@evalfarm/protocol";

/** Finds keys that are each valid, but conflict with each other. */
export function findConflict(config: Config): string | undefined {
  return (
    findImageConflict(config.sandbox) ??
    findImageConflict(config.propose_sandbox) ??
    findFormConflict(config) ??
    findRulesConflict(config)
  );
}

export function findImageConflict({ image, dockerfile, requirements }: SandboxTable): string | undefined {
  if (dockerfile && requirements) {
    return "both `dockerfile` and `requirements` are set. Install the requirements in the Dockerfile.";
  }
  if (dockerfile && image) {
    return "both `dockerfile` and `image` are set. Name the image in the Dockerfile's FROM.";
  }
  return requirements && image === HOST_IMAGE
    ? '`requirements` cannot be added to image = "host". Install them in a venv on PATH, or leave out `image`.'
    : undefined;
}

function findFormConflict(config: Config): string | undefined {
  if (config.user && !config.run) return "`[user]` works only with `run`. Remove it.";
  if (config.tasks !== undefined) return findTasksConflict(config);
  if (config.agent !== undefined) return '`agent` needs tasks. Add a line such as `tasks = "tasks"`.';
  if (config.run && config.evaluate) {
    return "both `run` and `evaluate` are set. Keep `run` for one command per case, or `evaluate` for a whole suite.";
  }
  if (config.run) return findRunConflict(config);
  if (config.evaluate) return findEvaluateConflict(config);
  return 'there is no command to evaluate. Add `run = ["{python}", "app.py"]` with `cases`, or `evaluate` for a suite that writes its own results.';
}

function findTasksConflict(config: Config): string | undefined {
  if (config.agent === undefined) return '`tasks` needs an agent. Add `agent = "oracle"`, or a command.';
  const isSet = (value: unknown): boolean =>
    typeof value === "object" && value !== null ? Object.keys(value).length > 0 : value !== undefined;
  const { run, evaluate, cases, grader, graders, columns, collect, sandbox, shards } = config;
  const { image, dockerfile, requirements, writable } = sandbox;
  const others = {
    run,
    evaluate,
    cases,
    grader,
    graders,
    columns,
    collect,
    image,
    dockerfile,
    requirements,
    writable,
  };
  const key = shards > 1 ? "shards" : Object.entries(others).find(([, value]) => isSet(value))?.[0];
  return (
    key &&
    `\`${key}\` does not work with \`tasks\`, as each task has its own instruction, image and verifier. Remove it.`
  );
}

function findRunConflict(config: Config): string | undefined {
  if (config.shards > 1) {
    return "`shards` works only with `evaluate`, as `run` already gives each case its own sandbox. Remove it.";
  }
  if (config.cases === undefined) return '`run` needs cases. Add a line such as `cases = "cases.jsonl"`.';
  if ((config.user?.model === undefined) !== (config.user?.upstream === undefined)) {
    return "a simulated user needs both `model` and `upstream` in [user].";
  }
  if (config.collect.length > 0 && !isCommand(config.run ?? [])) {
    return "`collect` works only with a command in `run`, as nothing else leaves files. Remove it.";
  }
  return findGraderConflict(config);
}

function findEvaluateConflict(config: Config): string | undefined {
  if (config.shards > 1 && !placeholdersIn(config.evaluate ?? []).has("shard")) {
    return `\`shards\` is ${config.shards}, but \`evaluate\` has no {shard}, so every shard would run the same cases. Pass {shard} and {shards} to the suite, or remove \`shards\`.`;
  }
  if (config.limits) {
    return "`[limits]` works only with `run`, as the model calls of `evaluate` belong to no attempt. Remove it, and cap the suite with `budget_usd`.";
  }
  const runOnly = ["grader", "graders", "columns", "collect"] as const;
  const key = runOnly.find((name) => Object.keys(config[name]).length > 0);
  if (!key) return undefined;
  return `\`${key}\` works only with \`run\`, as \`evaluate\` reads and grades its own cases. Remove it.`;
}
