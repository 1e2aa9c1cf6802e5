export { type PastAverage, addAverages, findAverages, fingerprintOf } from "./averages.ts";
export { type EarlierClimb, readClimbsIn, readEarlierClimb, readHandover } from "./handover.ts";
export type { ReviewPlan } from "./params.ts";
export { type ReviewSources, requireEmptyFolder, review } from "./reviews/review-folder.ts";
export {
  type ReviewSource,
  diffSources,
  pathAndVariant,
  recordedGate,
  resultSources,
} from "./reviews/sources.ts";
export { RunFolder, type FolderKind } from "./run-folder.ts";
export { type AttemptRow, readRows, readTrace } from "./traces.ts";
export { verifyFolder } from "./verify/verify.ts";
export { type EarlierOutputs, earlierOutputs } from "./earlier-outputs.ts";
export { copyLabels, labelsOfFolder } from "./labels.ts";
export { PACKET_FILES, isPacketFolder, readKey, readPacket, readVerdicts, writePacket } from "./packets.ts";
export { frozenOutputs } from "./frozen-outputs.ts";
export { type FolderEntry, readRunEntry } from "./run-entries.ts";
export { findRunFolders } from "./run-finder.ts";
