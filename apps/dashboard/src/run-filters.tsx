import { type FilterChoices, runStatusSchema } from "@evalfarm/protocol";
import { type HashParams, SearchField, Select, navigate, useHashParams } from "@evalfarm/ui/browser";
import type { JSX } from "preact";

/** The keys of the URL that go to the API as they are. */
const FILTER_KEYS = ["text", "name", "branch", "status", "label", "project", "command"] as const;

export function filterIn(params: HashParams): HashParams {
  return Object.fromEntries(FILTER_KEYS.flatMap((key) => (params[key] ? [[key, params[key]]] : [])));
}

export function RunFilters({ names, branches }: FilterChoices): JSX.Element {
  const params = useHashParams();
  const set = (change: HashParams): void =>
    navigate({ ...params, before: undefined, ...change }, "replaceState");
  const select = (label: string, key: string, options: readonly string[]): JSX.Element => {
    const value = params[key] ?? "";
    // A link may name one that the latest runs do not have.
    const all = [...new Set([...options, value])].filter(Boolean);
    return (
      <Select
        label={label}
        value={value}
        none="all"
        options={all}
        onChoose={(name) => set({ [key]: name })}
      />
    );
  };
  return (
    <div class="controls" role="search">
      <SearchField
        value={params.text ?? ""}
        placeholder="A name, branch, commit, label, user or id"
        onSearch={(text) => set({ text })}
      />
      {select("Eval", "name", names)}
      {select("Branch", "branch", branches)}
      {select("Status", "status", runStatusSchema.options)}
      {params.label && select("Label", "label", [])}
      {params.project && select("Project", "project", [])}
      {params.command && select("Command", "command", [])}
      {FILTER_KEYS.some((key) => params[key]) && (
        <button type="button" onClick={() => navigate({ pick: params.pick }, "replaceState")}>
          Clear
        </button>
      )}
    </div>
  );
}
