export { ConfinedFolder } from "../confined-folder.ts";
export { appendLabels, readLabelLog } from "../labels.ts";
export { type FoundRun, RunFinder } from "../run-finder.ts";
export { type DocumentedRun, readRun } from "./run-documents.ts";
export { attemptAtPosition, positionedAttempts } from "./shards.ts";
