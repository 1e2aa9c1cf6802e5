import { type Blobs, type Hash, type RunSpec, decodeText, subjectTraits } from "@evalfarm/protocol";

const HASH = /[0-9a-f]{64}/g;

function unsplit(cases: string): string {
  return cases
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.stringify({ ...(JSON.parse(line) as object), split: undefined }))
    .join("\n");
}

/**
 * The CLI may now draw another split or `--limit` sample from the same files than it did when the run was stored, or
 * filter its folders differently. This puts the stored choices back, so that the run can resume.
 */
export async function withStoredChoices(stored: RunSpec, submitted: RunSpec, blobs: Blobs): Promise<RunSpec> {
  const { choices } = submitted;
  // Runs stored by version 0.1.0 have no `choices`, and kept credential files in every folder.
  const unfiltered = (stored.choices ? undefined : choices?.unfiltered_trees) ?? {};
  const restore = (json: string): string => json.replace(HASH, (hash) => unfiltered[hash] ?? hash);
  const requested = {
    ...(JSON.parse(restore(JSON.stringify(submitted))) as RunSpec),
    // A run without `choices` stays without them, so that its next resume is handled the same way.
    choices: stored.choices && choices,
  };

  const [was, is] = [subjectTraits(stored).cases, subjectTraits(requested).cases];
  if (!was || !is || was === is) return requested;
  const read = async (hash: Hash): Promise<string> => decodeText(await blobs.read(hash));
  const [before, now] = [await read(was), restore(await read(is))];
  const isSame =
    before === now ||
    (choices?.first_cases && before === restore(await read(choices.first_cases))) ||
    (choices?.is_split_drawn && stored.choices?.is_split_drawn !== false && unsplit(before) === unsplit(now));
  const evaluation = { ...requested.evaluation, cases: was };
  return isSame ? { ...requested, evaluation } : requested;
}
