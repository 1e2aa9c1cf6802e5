export { Link, navigate, useHashParams } from "./router.tsx";
export { Badge, Select, ErrorNotice, Section } from "./parts/basics.tsx";
export { DataTable, type TableColumn } from "./parts/data-table.tsx";
export { ReportView } from "./report-view.tsx";
export { type AttemptSource, type LabelStore, batchesOf } from "./source.ts";
export { type AsyncState, useAsync } from "./use-async.ts";
