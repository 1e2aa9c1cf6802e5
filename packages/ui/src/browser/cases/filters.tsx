import type { Split } from "@evalfarm/protocol";
import { splitNames } from "@evalfarm/decision/figures";
import type { JSX } from "preact";
import { Select } from "../parts/basics.tsx";
import { SearchField } from "../parts/search-field.tsx";
import { type HashParams, navigate, useHashParams } from "../router.tsx";
import { FILTER_KEYS, presetsFor } from "./filter.ts";
import { CASES_PAGE, withFilter } from "./links.tsx";

interface FiltersProps {
  /** What a column is, such as "Variant". */
  noun: string;
  columns: readonly string[];
  splits: readonly Split[];
  /** The keys of the values that the cases can be sorted by. */
  sortable: readonly string[];
}

export function Filters({ noun, columns, splits, sortable }: FiltersProps): JSX.Element {
  const params = useHashParams();
  const { column = "", against = "", show = "", split = "", search = "", sort = "" } = params;
  const set = (change: HashParams): void =>
    navigate({ ...params, [CASES_PAGE]: undefined, ...change }, "replaceState");
  const presets = presetsFor(params, columns);
  return (
    <div class="controls" role="search">
      <SearchField
        value={search}
        placeholder="An id, or the start of a text"
        onSearch={(text) => set({ search: text })}
      />
      <Select
        label="Show"
        value={presets.has(show) ? show : ""}
        none="all cases"
        options={[...presets].map(([name, { text }]) => [name, `cases ${text}`])}
        onChoose={(value) => set({ show: value })}
      />
      {columns.length > 1 && (
        <Select
          label={noun}
          value={column}
          none="all"
          options={columns}
          onChoose={(name) => set({ column: name })}
        />
      )}
      {columns.length > 1 && column && (
        <Select
          label="Against"
          value={against === column ? "" : against}
          none="none"
          options={columns.filter((name) => name !== column)}
          onChoose={(name) => set({ against: name })}
        />
      )}
      {splits.length > 0 && (
        <Select
          label="Split"
          value={split}
          none="all"
          options={splits.map((name) => [name, splitNames([name])])}
          onChoose={(name) => set({ split: name })}
        />
      )}
      <Select
        label="Sort"
        value={sort}
        none="as in the case file"
        options={sortable.flatMap((key) => [
          [key, `lowest ${key.replace(":", " ")}`] as const,
          [`-${key}`, `highest ${key.replace(":", " ")}`] as const,
        ])}
        onChoose={(key) => set({ sort: key })}
      />
      <Select
        label="Layout"
        value={params.layout === "grid" ? "grid" : ""}
        none="list"
        options={["grid"]}
        onChoose={(layout) => set({ layout })}
      />
      {FILTER_KEYS.some((key) => params[key]) && (
        <button type="button" onClick={() => navigate(withFilter(params, {}), "replaceState")}>
          Clear
        </button>
      )}
    </div>
  );
}
