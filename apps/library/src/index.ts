// What `import … from "evalfarm"` gives. Every name here stays in later releases.
export type { FarmClient } from "@evalfarm/client";
export type { Review, SavedResult as Result } from "@evalfarm/decision";
export {
  ApiRefusal,
  type Attempt,
  type Change,
  type Diff,
  type Finding,
  type Health,
  type ListedRun,
  type RunSpec,
  type RunView,
  type Step,
} from "@evalfarm/protocol";
export { UserError } from "@evalfarm/util";
export {
  type DiffOptions,
  type HealthOptions,
  type ReviewOptions,
  diff,
  evalHealth,
  hillclimbReview,
} from "./decisions.ts";
export { type FarmOptions, connect } from "./farm.ts";
export { type Row, resultFromRows } from "./rows.ts";
export { type ReadOptions, parseResult, readResult } from "./results.ts";
