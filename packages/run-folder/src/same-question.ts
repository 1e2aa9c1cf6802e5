import type { Attempt, Case } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";

/** Builds a test of whether an earlier attempt answered one of the cases, as that case is asked today. Their `files` must be hashes. */
export function answersOneOf(cases: readonly Case[]): (attempt: Attempt) => boolean {
  const byId = new Map(cases.map((item) => [item.id, item]));
  return ({ case_id, input, case_script, case_files }) => {
    const item = byId.get(case_id);
    if (!item || asText(item.input) !== asText(input) || item.script !== case_script) return false;
    // Version 0.1.0 did not record a command's `files`.
    return item.files === case_files || (case_files === undefined && !item.fields["attachments"]);
  };
}
