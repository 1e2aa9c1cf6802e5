import {
  type App,
  PROMPT_FILES,
  type PromptApp,
  type ServiceApp,
  agentWords,
  type Config,
  appUpstream,
  appWords,
  fillPrompt,
  graderTables,
  PLACEHOLDERS,
  isCommand,
  isPrompt,
  placeholdersIn,
  promptSchema,
  proposeCommand,
  type Variant,
  upstreamNameSchema,
} from "@evalfarm/protocol";
import { SERVICE_PLACEHOLDERS, servicePlaceholders } from "../prompts/service-request.ts";

export function checkPlaceholders(
  key: string,
  command: readonly string[],
  valid: readonly string[],
): string | undefined {
  return checkNames(key, [...placeholdersIn(command)], valid);
}

function checkNames(key: string, names: readonly string[], valid: readonly string[]): string | undefined {
  const unknown = names.find((name) => !valid.includes(name));
  if (unknown === undefined) return undefined;
  const listed = valid.map((name) => `{${name}}`).join(", ");
  return `\`${key}\` has the unknown placeholder {${unknown}}. ${listed ? `Use one of ${listed}` : "Give its values in [matrix]"}, or write {{ for a plain brace.`;
}

const filledPromptSchema = promptSchema.extend({ upstream: upstreamNameSchema });

function findPromptProblem(prompt: PromptApp, variants: readonly Variant[]): string | undefined {
  const inline = PROMPT_FILES.find((key) => /\{input\b|\n/.test(prompt[key] ?? ""));
  if (inline) {
    return `\`run.${inline}\` names a file of the workspace. Put its text in one, such as prompt.md.`;
  }
  const unknown = checkPlaceholders("run", appWords(prompt), Object.keys(variants[0]?.values ?? {}));
  if (unknown) return unknown;
  for (const { name, values } of variants) {
    const [issue] = filledPromptSchema.safeParse(fillPrompt(prompt, values)).error?.issues ?? [];
    if (!issue) continue;
    const needs = issue.code === "invalid_type" ? "must not be empty" : issue.message;
    return `\`run.${String(issue.path[0])}\` ${needs}${variants.length > 1 ? `, in the variant "${name}"` : ""}.`;
  }
  return undefined;
}

function findServiceProblem(app: ServiceApp, variants: readonly Variant[]): string | undefined {
  const own = Object.keys(variants[0]?.values ?? {});
  const names = servicePlaceholders(app).filter((name) => !name.startsWith("input."));
  const unknown =
    checkNames("run", names, [...SERVICE_PLACEHOLDERS, ...own]) ??
    checkPlaceholders("run.service", [app.service], own) ??
    checkPlaceholders("run.output", [app.output ?? ""], own);
  if (unknown) return unknown;
  const { error } = upstreamNameSchema
    .array()
    .safeParse(variants.flatMap(({ values }) => appUpstream(app, values)));
  return (
    error &&
    '`run.service` must be the name of an upstream, such as "staging". Its URL goes in the operator\'s config, as base_url with api = "http".'
  );
}

function findAppProblem(app: App, variants: readonly Variant[]): string | undefined {
  if (isCommand(app)) {
    return checkPlaceholders("run", app, [...PLACEHOLDERS.run, ...Object.keys(variants[0]?.values ?? {})]);
  }
  return isPrompt(app) ? findPromptProblem(app, variants) : findServiceProblem(app, variants);
}

export function findUnknownPlaceholder(config: Config, variants: readonly Variant[]): string | undefined {
  const { run = [], evaluate = [], propose } = config;
  const grading = graderTables(config).flatMap(({ command = [] }) => command);
  const own = Object.keys(variants[0]?.values ?? {});
  return (
    findAppProblem(run, variants) ??
    checkPlaceholders("agent", agentWords(config.agent), [
      ...(Array.isArray(config.agent) ? PLACEHOLDERS.agent : []),
      ...own,
    ]) ??
    checkPlaceholders("evaluate", evaluate, [...PLACEHOLDERS.evaluate, ...own]) ??
    checkPlaceholders("grader.command", grading, [...PLACEHOLDERS.grade, ...own]) ??
    checkPlaceholders("propose", (propose && proposeCommand(propose)) ?? [], [
      ...PLACEHOLDERS.propose,
      ...own,
    ])
  );
}
