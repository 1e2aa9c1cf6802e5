import { type Provenance, type RunFilter, labelTexts } from "@evalfarm/protocol";
import { printable, runsTable, toColumns, trendTables } from "@evalfarm/ui";
import { UserError, listSome } from "@evalfarm/util";
import { withCleanup } from "../cleanup.ts";
import { Output } from "../terminal/output.ts";
import { type HistoryFlags, type RunHistory, openHistory } from "./run-history.ts";

export interface ListFlags extends HistoryFlags, Pick<RunFilter, "name" | "branch" | "status" | "limit"> {
  label?: Provenance["labels"];
  search?: string;
  json?: boolean;
}

function filterOf(flags: ListFlags, { client }: RunHistory): RunFilter {
  const { project, name, branch, status, limit, label = {}, search: text } = flags;
  // EVALFARM_PROJECT is about the farm, and must not hide local runs.
  return {
    project: client ? project : undefined,
    name,
    branch,
    status,
    limit,
    label: labelTexts(label),
    text,
  };
}

export function listCommand(flags: ListFlags): Promise<void> {
  return withCleanup(async (defer) => {
    const [output, history] = [new Output(flags), openHistory(flags, defer)];
    const { runs, next } = await history.list(filterOf(flags, history));
    if (runs.length > 0) output.result((screen) => toColumns(runsTable(runs), screen));
    else output.note(`No run ${history.place} matches.`);
    if (next) output.note(`These are the newest ${runs.length}. For more, raise --limit.`);
    output.document({ runs });
  });
}

export function trendCommand(name: string, flags: ListFlags): Promise<void> {
  return withCleanup(async (defer) => {
    if (name === "") throw new UserError("Give an eval's name, from `evalfarm runs list`.");
    const [output, history] = [new Output(flags), openHistory(flags, defer)];
    const { project, branch, label, limit } = filterOf(flags, history);
    const trend = await history.trend({ name, project, branch, label, limit });
    if (trend.variants.length === 0) {
      const names = new Set((await history.list({ project, limit: 1000 })).runs.map((run) => run.name));
      const others =
        names.size > 0 && !names.has(name) ? ` The names there are: ${listSome([...names])}.` : "";
      throw new UserError(`No complete sweep of "${name}" ${history.place} matches.${others}`);
    }
    output.result((screen) =>
      trendTables(trend)
        .map((table) => `${printable(table.caption)}\n${toColumns(table, screen)}`)
        .join("\n\n"),
    );
    output.note("To tell a change from noise, give both ids to `evalfarm diff`.");
    output.document(trend);
  });
}
