import { type Attempt, type Case, hashSchema } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";

/** Builds a test of whether an earlier attempt answered one of the cases, as that case is asked today. */
export function answersOneOf(cases: readonly Case[]): (attempt: Attempt) => boolean {
  const byId = new Map(cases.map((item) => [item.id, item]));
  return ({ case_id, input, case_script, case_files }) => {
    const item = byId.get(case_id);
    if (!item || asText(item.input) !== asText(input) || item.script !== case_script) return false;
    // A prompt's attachments are hashed by now. A command's `files` are still a path.
    return item.files === case_files || !hashSchema.safeParse(item.files).success;
  };
}
