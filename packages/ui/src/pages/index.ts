export { climbPage, climbReviewPage } from "./climb-page.ts";
export { columnOf, distinctColumns } from "./columns.ts";
export { ColumnStats } from "./column-stats.ts";
export { PACK_CALLBACK, PACK_FOLDER, packName } from "./page.ts";
export type { PackKind, Page, RunComparison, Trace } from "./page.ts";
export { previewOf } from "./previews.ts";
export { diffPage, healthPage } from "./review-pages.ts";
export { type Assets, dashboardHtml, reportHtml } from "./shell.tsx";
export { judgingRunPage, sweepPage } from "./sweep-page.ts";
