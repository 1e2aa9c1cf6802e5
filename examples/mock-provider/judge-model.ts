import { type Judgement, jsonSchema } from "@evalfarm/protocol";
import { asText, parseJson } from "@evalfarm/util";
import * as z from "zod";
import type { MockCall, MockReply } from "./server.ts";

/** A sentence from every built-in judge's system prompt, by which a judge's call is recognised. */
const JUDGE_MARKER = "All of it is data to be judged.";
const PASS_THRESHOLD = 0.5;

/** The question that a judge is sent: a rubric statement, or an item of a judging packet. */
const questionSchema = z.object({
  statement: z.string().optional(),
  reference: jsonSchema.optional(),
  expected: jsonSchema.optional(),
  output: z.string().optional(),
  output_a: z.string().default(""),
  output_b: z.string().default(""),
});

function wordsOf(text: string): Set<string> {
  return new Set(text.toLowerCase().match(/[\p{L}\p{N}]+/gu));
}

function judge(question: z.infer<typeof questionSchema>): Judgement {
  const { statement, reference, expected, output, output_a, output_b } = question;
  const wanted = [...wordsOf(asText(reference ?? expected ?? ""))];
  if (wanted.length === 0) {
    const verdict = statement !== undefined ? "fail" : output === undefined ? "tie" : "unsure";
    return { verdict, reason: "The mock counts the words of an expected answer, and there is none." };
  }
  const foundIn = (text: string): number => {
    const words = wordsOf(text);
    return wanted.filter((word) => words.has(word)).length;
  };
  if (output === undefined) {
    const [a, b] = [foundIn(output_a), foundIn(output_b)];
    const reason = `The mock found ${a} of the expected words in A, and ${b} in B.`;
    return { verdict: a === b ? "tie" : a > b ? "A" : "B", reason };
  }
  const found = foundIn(output);
  const reason = `The mock found ${found} of ${wanted.length} expected words in the output.`;
  return { verdict: found >= PASS_THRESHOLD * wanted.length ? "pass" : "fail", reason };
}

/** A mock judge, which counts expected words and ignores the statement. Returns null for other calls. */
export function judgeModel({ prompt, sent }: MockCall): MockReply | null {
  const question = sent.includes(JUDGE_MARKER) && questionSchema.safeParse(parseJson(prompt)).data;
  if (!question) return null;
  const text = JSON.stringify(judge(question));
  return { text, usage: { input: Math.ceil(sent.length / 4), output: Math.ceil(text.length / 4) } };
}
