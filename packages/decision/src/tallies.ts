// For pages, which must not bundle the rest of the engine.
export type { MovedCases } from "./saved/moved-cases.ts";
export { onSameChecks } from "./scores/same-checks.ts";
export { type CaseTally, tallyCase } from "./scores/tally.ts";
