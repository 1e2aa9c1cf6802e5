import { dialogueOf, transcriptOf } from "@evalfarm/graders";
import { type Attempt, type Case, wasGraded } from "@evalfarm/protocol";
import { UserError, listSome } from "@evalfarm/util";
import { answersOneOf } from "./same-question.ts";
import { readAttempts } from "./traces.ts";

/** What a judge reads in place of a conversation's last reply. Undefined for any other attempt. */
export function dialogueIn({ case_script, transcript }: Attempt): string | undefined {
  return case_script === undefined || transcript === null
    ? undefined
    : dialogueOf(transcriptOf(transcript, []));
}

/**
 * An earlier run's first output for each of the cases that it answered with the same id and input, by id. For a
 * conversation, that is all of it.
 * @param name chooses among a sweep's variants or a climb's versions.
 */
export async function frozenOutputs(
  folder: string,
  name: string | undefined,
  cases: readonly Case[],
): Promise<Map<string, string>> {
  const answersCase = answersOneOf(cases);
  const [variants, versions, chosen] = [new Set<string>(), new Set<string>(), new Set<string>()];
  const outputs = new Map<string, string>();
  for await (const { attempt } of readAttempts(folder)) {
    const { variant, version, case_id, status, output } = attempt;
    variants.add(variant);
    versions.add(version);
    if (name !== undefined && name !== variant && name !== version) continue;
    chosen.add(`${version} ${variant}`);
    // An output that only its grader failed on is still the app's answer.
    const isAnswer = wasGraded(attempt) || (status === "error" && output !== "");
    if (isAnswer && !outputs.has(case_id) && answersCase(attempt)) {
      outputs.set(case_id, dialogueIn(attempt) ?? output);
    }
  }
  if (chosen.size === 1 || variants.size === 0) return outputs;
  const names = [...(versions.size > 1 ? versions : variants)];
  throw new UserError(
    `The baseline ${folder} has ${chosen.size === 0 ? `no "${name}"` : "several sets of outputs"}. End \`baseline\` with #NAME, where NAME is one of: ${listSome(names)}.`,
  );
}
