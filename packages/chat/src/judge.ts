import type { Judgement } from "@evalfarm/protocol";
import * as z from "zod";
import { readJudgeReply } from "./judge-reply.ts";
import type { Model } from "./model.ts";

const MAX_TRIES = 3;
const MAX_REASON_CHARS = 1000;
const MIN_REASON_CHARS = 20;
/** What the JSON around the reason takes. */
const OVERHEAD_TOKENS = 40;
const REMINDER = "Write only that one object. Quote no other JSON, and give no example.";

export interface JudgeQuestion {
  system: string;
  /** The data to be judged, as JSON. */
  question: string;
  allowed: readonly string[];
  maxTokens: number | undefined;
}

/** A null verdict means that no reply had one that is surely the judge's own. */
export async function askJudge(
  model: Model,
  { system, question, allowed, maxTokens = Infinity }: JudgeQuestion,
): Promise<Judgement> {
  // A small model rambles on until its tokens run out, and so never reaches the verdict.
  let reasonChars = Math.min(MAX_REASON_CHARS, 2 * (maxTokens - OVERHEAD_TOKENS));
  let last = "";
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const { text, wasCutOff } = await model({
      system: tries === 0 ? system : `${system}\n${REMINDER}`,
      messages: [{ role: "user", content: question }],
      schema: z.object({
        reason: z.string().max(Math.max(MIN_REASON_CHARS, reasonChars)),
        verdict: z.enum(allowed),
      }),
    });
    const ruling = wasCutOff ? null : readJudgeReply(text, question, allowed);
    if (ruling) return ruling;
    if (wasCutOff) reasonChars = Math.floor(reasonChars / 3);
    const start = text.replace(/\s+/g, " ").trim().slice(0, 200);
    last = wasCutOff
      ? "was cut off. Raise max_tokens"
      : start
        ? `was: ${start}`
        : "was empty, or was filtered";
  }
  return {
    verdict: null,
    reason: `none of the judge's ${MAX_TRIES} replies had a verdict. The last ${last}`,
  };
}
