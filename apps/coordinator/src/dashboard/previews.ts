import { type Preview, tagsOf } from "@evalfarm/protocol";
import { previewOf } from "@evalfarm/ui/pages";
import type { CellFilter, ViewedRun } from "./run-source.ts";

export async function* previewsOf(run: ViewedRun, only: CellFilter): AsyncGenerator<Preview> {
  for await (const { scope, column, item, attempts } of run.cells(only)) {
    const { measurement, version, variant } = scope;
    const within = new URLSearchParams({ measurement, version, variant }).toString();
    const ofCase = { case_id: item.id, split: item.split ?? null, input: item.input, tags: tagsOf(item) };
    for (const attempt of attempts) {
      // A resume replaces an error, and a page loads a trace again only if its address changes.
      const mark = attempt.status === "error" ? "&error" : "";
      const address = `runs/${run.state.id}/attempt?${within}&position=${attempt.position}&repeat=${attempt.repeat}${mark}`;
      const output = await run.startOf(attempt.output);
      yield previewOf(Object.assign({}, attempt, ofCase, { output }), column, address);
    }
  }
}
