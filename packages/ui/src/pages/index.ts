export { climbPage } from "./climb-page.ts";
export { columnOf, distinctColumns } from "./columns.ts";
export { ColumnStats } from "./column-stats.ts";
export {
  type RunComparison,
  PACK_CALLBACK,
  PACK_FOLDER,
  type PackKind,
  type Page,
  type Trace,
  packName,
} from "./page.ts";
export { previewOf } from "./previews.ts";
export { type ReviewOutcome, diffPage, reviewPage } from "./review-pages.ts";
export { type Assets, dashboardHtml, reportHtml } from "./shell.ts";
export { judgingRunPage, sweepPage } from "./sweep-page.ts";
