import { readFile } from "node:fs/promises";
import { posix } from "node:path";
import { loadPrompt, messagesIn, serviceRequest } from "@evalfarm/formats";
import {
  type Case,
  type DirectApp,
  type PromptApp,
  conversationOf,
  fillPrompt,
  isPrompt,
} from "@evalfarm/protocol";
import { UserError, listSome, pluralize } from "@evalfarm/util";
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
    if (!template.usesInput && cases.some((item) => !item.files)) {
      notices.push(`${filled.user} has no {input}, so the model gets the same message for every case.`);
    }
  }
}

/** @throws UserError if the app's request cannot be made for some case. */
export async function requireSendable(
  draft: RunDraft,
  app: DirectApp,
  cases: readonly Case[],
): Promise<void> {
  if (isPrompt(app)) return requireRenderable(draft, app, cases);
  if (cases.some(({ fields }) => fields["attachments"])) {
    draft.notices.push("The cases' attachments are not sent to a service. Only a prompt takes them.");
  }
  for (const { values: variant } of draft.variants) {
    requireOfEach(cases, ({ input }) =>
      serviceRequest(app, { input, message: input, messages: messagesIn(input), session: "id", variant }),
    );
  }
}
