import { type Inheritance, inheritanceSchema } from "@evalfarm/protocol";
import type { WorkflowRun } from "./workflow-run.ts";

/** What a climb inherits through `--from`. Empty for any other run. */
export async function inheritanceOf({ spec, blobs }: WorkflowRun): Promise<Inheritance> {
  if (!spec.climb?.from) return { splits: [], history: [], sealed_tests: 0 };
  return inheritanceSchema.parse(JSON.parse((await blobs.read(spec.climb.from)).toString()));
}
