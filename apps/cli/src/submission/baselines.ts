import type { Case } from "@evalfarm/protocol";
import { frozenOutputs } from "@evalfarm/run-folder";
import { copyWith } from "@evalfarm/util";
import type { EvalPaths } from "./paths.ts";

/** Gives each case its outputs from the runs that `pairwise` compares with. The cases' hash then pins them. */
export async function withBaselines(
  cases: readonly Case[],
  { baselines }: EvalPaths,
): Promise<readonly Case[]> {
  let joined = cases;
  for (const { written, folder, name } of baselines) {
    const outputs = await frozenOutputs(folder, name, cases);
    joined = joined.map((item) => {
      const output = outputs.get(item.id);
      return output === undefined
        ? item
        : copyWith(item, { baselines: { ...item.baselines, [written]: output } });
    });
  }
  return joined;
}
