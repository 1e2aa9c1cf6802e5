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
 * A resumed run keeps its own split, `--limit` sample and folders, where the submitter would now choose
 * otherwise from the same files.
 */
export async function withStoredChoices(stored: RunSpec, submitted: RunSpec, blobs: Blobs): Promise<RunSpec> {
  const { choices } = submitted;
  // Version 0.1.0, which stored no choices, left credential files in every folder.
  const unfiltered = (stored.choices ? undefined : choices?.unfiltered_trees) ?? {};
  const restore = (json: string): string => json.replace(HASH, (hash) => unfiltered[hash] ?? hash);
  const asked = {
    ...(JSON.parse(restore(JSON.stringify(submitted))) as RunSpec),
    // It stays a run of that version, for the next time that it is resumed.
    choices: stored.choices && choices,
  };

  const [was, is] = [subjectTraits(stored).cases, subjectTraits(asked).cases];
  if (!was || !is || was === is) return asked;
  const read = async (hash: Hash): Promise<string> => decodeText(await blobs.read(hash));
  const [before, now] = [await read(was), restore(await read(is))];
  const isSame =
    before === now ||
    (choices?.first_cases && before === restore(await read(choices.first_cases))) ||
    (choices?.is_split_drawn && stored.choices?.is_split_drawn !== false && unsplit(before) === unsplit(now));
  const evaluation = { ...asked.evaluation, cases: was };
  return isSame ? { ...asked, evaluation } : asked;
}
