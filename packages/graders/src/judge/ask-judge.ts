import type { Judgement } from "@evalfarm/protocol";
import * as z from "zod";
import { RETRY_REMINDER } from "./prompts.ts";
import { parseJudgeReply } from "./reply.ts";

const MAX_TRIES = 3;
const MAX_REASON_CHARS = 1000;
const MIN_REASON_CHARS = 20;
/** Tokens that a reply needs besides its reason. */
const OVERHEAD_TOKENS = 40;

export type JudgeModel = (prompt: {
  system: string;
  messages: { role: "user"; content: string }[];
  schema: z.ZodObject;
}) => Promise<{ text: string; wasCutOff: boolean }>;

interface JudgeQuestion {
  system: string;
  /** The data to be judged, as JSON. */
  question: string;
  allowed: readonly string[];
  maxTokens: number | undefined;
}

/** Asks until a reply has an unambiguous verdict. The verdict is null if none of the tries had one. */
export async function askJudge(
  model: JudgeModel,
  { system, question, allowed, maxTokens = Infinity }: JudgeQuestion,
): Promise<Judgement> {
  // Cap the reason's length. Otherwise a small model can use up its tokens before it reaches the verdict.
  let reasonChars = Math.min(MAX_REASON_CHARS, 2 * (maxTokens - OVERHEAD_TOKENS));
  let last = "";
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const { text, wasCutOff } = await model({
      system: tries === 0 ? system : `${system}\n${RETRY_REMINDER}`,
      messages: [{ role: "user", content: question }],
      schema: z.object({
        reason: z.string().max(Math.max(MIN_REASON_CHARS, reasonChars)),
        verdict: z.enum(allowed),
      }),
    });
    const judgement = wasCutOff ? null : parseJudgeReply(text, question, allowed);
    if (judgement) return judgement;
    if (wasCutOff) reasonChars = Math.floor(reasonChars / 3);
    const start = text.replace(/\s+/g, " ").trim().slice(0, 200);
    if (wasCutOff) last = "was cut off. Raise max_tokens";
    else last = start ? `was: ${start}` : "was empty, or was filtered";
  }
  const reason = `none of the judge's ${MAX_TRIES} replies had a verdict. The last ${last}`;
  return { verdict: null, reason };
}
