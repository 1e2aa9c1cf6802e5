import { UserError, asText } from "@evalfarm/util";
import * as z from "zod";
import { type App, isCommand } from "./apps.ts";
import { type Case, listIn } from "./cases.ts";
import { type UserTable, modelChoiceSchema } from "./config.ts";

/** All that the user's side of a conversation knows. The expected outcome is no part of it. */
export const conversationSchema = z.object({
  /** The user's messages after the first. */
  turns: z.array(z.string()),
  /** Takes over once `turns` run out. */
  simulator: z
    .object({
      model: modelChoiceSchema,
      persona: z.string(),
      goal: z.string(),
      max_turns: z.int(),
      /** Whether it writes the first message too. */
      opens: z.boolean(),
    })
    .nullable(),
});
export type Conversation = z.infer<typeof conversationSchema>;

/** A command that predates conversations may have cases with a column of the same name, so it must ask for them. */
export function holdsConversations(app: App, user: UserTable | undefined): boolean {
  return user !== undefined || !isCommand(app);
}

/** @throws UserError if they are not texts. */
export function turnsOf(item: Pick<Case, "fields">): string[] {
  const written = item.fields["turns"] ?? [];
  if ([written].flat().every((turn) => typeof turn === "string")) return listIn(item, "turns", /\n/);
  throw new UserError("its turns must be a list of the user's messages, each as plain text");
}

/** Undefined for a case of one turn. */
export function conversationOf(item: Case, app: App, user: UserTable | undefined): Conversation | undefined {
  if (!holdsConversations(app, user)) return undefined;
  const turns = turnsOf(item);
  const [persona, goal] = [asText(item.fields["persona"] ?? ""), asText(item.fields["goal"] ?? "")];
  if (!user?.model || !user.upstream || persona + goal === "") {
    return turns.length > 0 ? { turns, simulator: null } : undefined;
  }
  const { max_turns, ...choice } = user;
  const model = { ...choice, model: user.model, upstream: user.upstream };
  // A case with no input has its goal in that place.
  const opens = item.input === "" || asText(item.input) === goal;
  return { turns, simulator: { model, persona, goal, max_turns, opens } };
}
