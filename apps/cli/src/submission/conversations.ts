import { openingOf } from "@evalfarm/formats";
import { type App, type Case, conversationOf, holdsConversations } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { requireOfEach } from "./direct-apps.ts";
import type { RunDraft } from "./draft.ts";

/**
 * Whether any of the cases is a conversation.
 * @throws UserError for one that cannot be held, or for a `[user]` that no case of the file needs.
 */
export function checkConversations(
  { config, paths, allCases, notices }: RunDraft,
  app: App,
  cases: readonly Case[],
): boolean {
  const { user } = config;
  if (!holdsConversations(app, user)) {
    if (cases.some(({ fields }) => Array.isArray(fields["turns"]))) {
      notices.push(
        "The cases' turns reach only the grader. To have the app answer them, add [user] to the config.",
      );
    }
    return false;
  }
  if (!user?.model && cases.some(({ fields }) => fields["persona"])) {
    notices.push("No simulated user plays the cases' personas. For one, set model and upstream in [user].");
  }
  requireOfEach(allCases, (item) => [conversationOf(item, app, user), user && openingOf(item.input)]);
  const all = allCases.flatMap((item) => conversationOf(item, app, user) ?? []);
  if (user?.model && all.every(({ simulator }) => !simulator)) {
    throw new UserError(
      `${paths.config}: [user] has a model, but no case has a persona or a goal. Add those columns.`,
    );
  }
  if (user && all.length === 0) {
    throw new UserError(
      `${paths.config}: [user] has no model, and no case has turns. Add model and upstream to it, or a turns column.`,
    );
  }
  return cases.some((item) => conversationOf(item, app, user));
}
