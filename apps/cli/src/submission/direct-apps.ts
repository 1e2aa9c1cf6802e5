import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { loadPrompt, openingOf, servicePlaceholders, serviceRequest } from "@evalfarm/formats";
import {
  type Case,
  type DirectApp,
  type PromptApp,
  type ServiceApp,
  conversationOf,
  fillPrompt,
  isPrompt,
} from "@evalfarm/protocol";
import { UserError, isRecord, listSome, pluralize } from "@evalfarm/util";
import { byPath, filesOf } from "@evalfarm/workspace";
import type { RunDraft } from "./draft.ts";

/** @throws UserError if `check` does so for any case. It says how many, and what is wrong with the first. */
export function requireOfEach(cases: readonly Case[], check: (item: Case) => unknown): void {
  const unfit: string[] = [];
  let problem: string | undefined;
  for (const item of cases) {
    try {
      check(item);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      problem ??= error.message;
      unfit.push(item.id);
    }
  }
  const [first, ...others] = unfit;
  if (first === undefined) return;
  const more = `${pluralize(others.length, "other case")} cannot be sent either: ${listSome(others, 5)}.`;
  throw new UserError(`Case "${first}" cannot be sent: ${problem}.${others.length > 0 ? ` ${more}` : ""}`);
}

/** The names that a prompt's author may expect to be filled in. */
function fillableNames(cases: readonly Case[], values: object): Set<string> {
  const names = new Set(["input", ...Object.keys(values)]);
  for (const { input, fields } of cases) {
    for (const name of Object.keys({ ...fields, ...(isRecord(input) && input) })) names.add(name);
  }
  return names;
}

/** `eval-init` may write an app or a prompt, and whoever puts an app where it would be expects that to run. */
function requireNoIdleApp({ config, paths, isResumed }: RunDraft): void {
  const isIdle = config.workspace === "workspace" && existsSync(join(paths.workspace, "app.py"));
  if (!isIdle || isResumed || config.ignore.includes("app.py")) return;
  throw new UserError(
    `${paths.config}: run is a prompt, so workspace/app.py would never run. To evaluate the app, make run a command, as eval-init --app does. To evaluate the prompt, add ignore = ["app.py"].`,
  );
}

/** Renders each variant's prompt for every case, so that a missing file or field costs nothing. */
async function requireRenderable(
  { config, workspace, variants, uploads, notices }: RunDraft,
  prompt: PromptApp,
  cases: readonly Case[],
): Promise<void> {
  const files = byPath(filesOf(workspace));
  const read = async (path: string): Promise<Uint8Array | undefined> => {
    const file = files.get(posix.normalize(path));
    return file && readFile(uploads.locationOf(file.hash));
  };
  const checked = new Set<string>();
  const fillable = fillableNames(cases, variants[0]?.values ?? {});
  for (const { values } of variants) {
    const filled = fillPrompt(prompt, values);
    const key = JSON.stringify([filled.system, filled.user, filled.tools, filled.schema]);
    if (checked.has(key)) continue;
    checked.add(key);
    const template = await loadPrompt(filled, read);
    requireOfEach(cases, (item) => {
      const silent = template.render(item.input).tools.find(({ result }) => result === undefined);
      if (!silent || !conversationOf(item, prompt, config.user)) return;
      throw new UserError(
        `a conversation goes on after a tool's call, so "${silent.name}" in ${filled.tools} needs a result`,
      );
    });
    const meant = [...template.unfilled].flatMap(([name, token]) => (fillable.has(name) ? token : []));
    if (meant.length > 0) {
      const where = [filled.system, filled.user].filter(Boolean).join(" or ");
      notices.push(
        `In ${where}, the model gets ${listSome(meant, 5)} as written. Only {input} and {input.NAME} are filled in. To send several columns, name each input.NAME.`,
      );
    }
    if (!template.usesInput && cases.some((item) => !item.files)) {
      notices.push(`${filled.user} has no {input}, so the model gets the same message for every case.`);
    }
  }
}

function requireRequests(
  { config, variants, notices }: RunDraft,
  app: ServiceApp,
  cases: readonly Case[],
): void {
  const names = servicePlaceholders(app);
  const sendsTurns = names.includes("input") || names.includes("messages");
  for (const { values: variant } of variants) {
    requireOfEach(cases, (item) => {
      const { input } = item;
      serviceRequest(app, { input, message: input, messages: openingOf(input), session: "id", variant });
      if (sendsTurns || !conversationOf(item, app, config.user)) return;
      throw new UserError("its later turns would not reach the service. Put {input} or {messages} in run");
    });
  }
  if (!sendsTurns && !names.some((name) => name.startsWith("input."))) {
    notices.push("run has no {input}, so the service gets the same request for every case.");
  }
  if (cases.some(({ fields }) => fields["attachments"])) {
    notices.push("The cases' attachments are not sent to a service. Only a prompt takes them.");
  }
}

/** @throws UserError if the app's request cannot be made for some case. */
export async function requireSendable(
  draft: RunDraft,
  app: DirectApp,
  cases: readonly Case[],
): Promise<void> {
  // Such text may as well be a chat log for the app to read.
  const listed = cases.find(({ input }) => typeof input === "string" && /^\s*\[\s*\{\s*"role"/.test(input));
  if (listed) {
    draft.notices.push(
      `The input of case "${listed.id}" is text, so it is sent as one message. To send a list of messages, write it as a list in JSONL or YAML.`,
    );
  }
  if (!isPrompt(app)) return requireRequests(draft, app, cases);
  requireNoIdleApp(draft);
  return requireRenderable(draft, app, cases);
}
