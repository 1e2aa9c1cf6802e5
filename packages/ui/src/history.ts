import {
  type ListedRun,
  type RunEntry,
  type RunScore,
  type Trend,
  type TrendPoint,
  labelTexts,
} from "@evalfarm/protocol";
import { percent, points } from "@evalfarm/util";
import { type Table, tableOf } from "./report.ts";

const SHORT_ID = 8;
const SHORT_COMMIT = 7;
const MAX_SCORES = 3;

function timeOf({ created_at }: Pick<RunEntry, "created_at">): string {
  return `${created_at.slice(0, 16).replace("T", " ")} UTC`;
}

function commitOf({ commit, dirty }: Pick<RunEntry, "commit" | "dirty">): string {
  return commit === null ? "" : `${commit.slice(0, SHORT_COMMIT)}${dirty ? "-dirty" : ""}`;
}

export function describeRun(run: RunEntry): string {
  const place = [run.branch, commitOf(run)].filter(Boolean).join(" at ");
  return [run.id.slice(0, SHORT_ID), place, timeOf(run)].filter(Boolean).join(", ");
}

function scoresText(scores: readonly RunScore[]): string {
  const shown = scores.slice(0, MAX_SCORES).map(({ score }) => percent(score));
  return [...shown, ...(scores.length > MAX_SCORES ? ["…"] : [])].join(", ");
}

export function runsTable(runs: readonly (ListedRun & { folder?: string })[]): Table {
  const any = (has: (run: (typeof runs)[number]) => unknown): boolean => runs.some(has);
  const isLocal = any(({ folder }) => folder);
  return tableOf("Runs", runs, {
    // Scripts cut a farm's ids out of this column.
    id: ({ id }) => (isLocal ? id.slice(0, SHORT_ID) : id),
    status: ({ status, progress }) =>
      progress?.total ? `${status}, ${progress.done}/${progress.total}` : status,
    project: !isLocal && (({ project }) => project),
    user: ({ user }) => user,
    submitted: timeOf,
    command: ({ command }) => command,
    name: ({ name }) => name,
    branch: any(({ branch }) => branch) && (({ branch }) => branch ?? ""),
    commit: any(({ commit }) => commit) && commitOf,
    score: ({ scores }) => scoresText(scores),
    labels: any(({ labels }) => labelTexts(labels).length) && (({ labels }) => labelTexts(labels).join(" ")),
    folder: isLocal && (({ folder = "" }) => folder),
  });
}

export function trendTables({ name, variants }: Trend): Table[] {
  return variants.map(({ variant, points: all }) => {
    const earlier = new Map(all.map((point, index) => [point, all[index - 1]]));
    const change = (point: TrendPoint): string => {
      const before = earlier.get(point);
      return before ? points(point.score - before.score) : "";
    };
    return tableOf(variant === "default" ? name : `${name}, variant ${variant}`, all, {
      id: ({ run }) => run.slice(0, SHORT_ID),
      project: all.some(({ project }) => project !== all[0]?.project) && (({ project }) => project),
      submitted: timeOf,
      branch: all.some(({ branch }) => branch) && (({ branch }) => branch ?? ""),
      commit: all.some(({ commit }) => commit) && commitOf,
      cases: ({ cases }) => String(cases),
      score: ({ score }) => percent(score),
      "95% interval": ({ interval_95 }) => interval_95?.map(percent).join(" to ") ?? "",
      change,
    });
  });
}
