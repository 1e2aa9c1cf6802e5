import { type Hash, type SuiteSpec, toBlob } from "@evalfarm/protocol";
import { callFile } from "../../attempt-reader.ts";
import type { WorkflowRun } from "../../workflow-run.ts";

/** A suite's result files include its sealed cases, so a climb withholds them until its verdict. */
async function awaitsVerdict({ spec, state, store, id }: WorkflowRun): Promise<boolean> {
  return spec.climb !== null && !state.climb?.final && (await store.cases.countIn(id, "sealed")) > 0;
}

/** Publishes a suite's result files and logs. In a climb, a file that contains all of a version's results goes to `results/`. */
export async function publishSuiteFiles(
  run: WorkflowRun,
  { shards, result_suffix }: SuiteSpec,
): Promise<void> {
  if (await awaitsVerdict(run)) return;
  const results = Object.entries(run.state.climb?.results ?? {});
  const others = Object.entries(run.state.files).filter(([path]) => !/^(results|suite)\//.test(path));
  const files: Record<string, Hash> = Object.fromEntries(others);
  const runs = await run.store.results.suiteRuns(run.id);
  for (const { key, result } of runs) {
    const isSame = (other: { measurement: string; version: string }): boolean =>
      other.measurement === key.measurement && other.version === key.version;
    const variant = run.spec.variants.findIndex(({ name }) => name === key.variant) + 1;
    const shard = shards > 1 ? `-shard${key.item + 1}` : "";
    const stem = `suite/${key.version}-${run.spec.climb ? key.measurement : `variant${variant}`}-repeat${key.repeat}${shard}`;
    const isOnlyFile = shards === 1 && runs.filter((other) => isSame(other.key)).length === 1;
    const [resultPath] = (isOnlyFile && results.find(([, source]) => isSame(source))) || [];
    if (result.file !== null) files[resultPath ?? `${stem}${result_suffix}`] = result.file;
    Object.assign(files, await callFile(`${stem}.calls.jsonl`, result.log, run.blobs));
    for (const stream of ["stdout", "stderr"] as const) {
      if (result[stream] !== "") {
        files[`${stem}.${stream}.log`] = await toBlob(result[stream], run.blobs);
      }
    }
  }
  run.update({ files });
}
