import { type Inheritance, inheritanceSchema } from "@evalfarm/protocol";
import type { Run } from "./run.ts";

/** What a climb inherits through `--from`. Empty for any other run. */
export async function inheritanceOf({ spec, blobs }: Run): Promise<Inheritance> {
  if (!spec.climb?.from) return { splits: [], history: [], sealed_tests: 0 };
  return inheritanceSchema.parse(JSON.parse((await blobs.read(spec.climb.from)).toString()));
}
