import type { Split } from "@evalfarm/protocol";
import { splitNames } from "@evalfarm/decision/figures";
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Select } from "../parts/basics.tsx";
import { navigate, useHashParams } from "../router.tsx";
import { type CaseFilter, presetsFor } from "./filter.ts";
import { filtered } from "./links.tsx";

const TYPING_MS = 150;

interface FiltersProps {
  /** What a column is, such as "Variant". */
  noun: string;
  columns: readonly string[];
  splits: readonly Split[];
}

export function Filters({ noun, columns, splits }: FiltersProps): JSX.Element {
  const place = useHashParams();
  const { column = "", against = "", show = "", split = "", search = "" } = place;
  const set = (change: CaseFilter<string>): void => navigate({ ...place, ...change }, "replaceState");
  const [typed, setTyped] = useState<string | null>(null);
  useEffect(() => {
    if (typed === null) return undefined;
    const timer = setTimeout(() => {
      set({ search: typed });
      setTyped(null);
    }, TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed, place]);
  const named = columns.map((name) => [name, name] as const);
  const showings = presetsFor(place, columns);
  return (
    <div class="controls" role="search">
      <label class="field wide">
        Search
        <input
          type="search"
          value={typed ?? search}
          placeholder="An id, or the start of a text"
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
      </label>
      <Select
        label="Show"
        value={showings.has(show) ? show : ""}
        options={[
          ["", "all cases"],
          ...[...showings].map(([name, { text }]) => [name, `cases ${text}`] as const),
        ]}
        onChoose={(value) => set({ show: value })}
      />
      {columns.length > 1 && (
        <Select
          label={noun}
          value={column}
          options={[["", "all"], ...named]}
          onChoose={(value) => set({ column: value })}
        />
      )}
      {columns.length > 1 && column && (
        <Select
          label="Against"
          value={against === column ? "" : against}
          options={[["", "none"], ...named.filter(([name]) => name !== column)]}
          onChoose={(value) => set({ against: value })}
        />
      )}
      {splits.length > 0 && (
        <Select
          label="Split"
          value={split}
          options={[["", "all"], ...splits.map((name) => [name, splitNames([name])] as const)]}
          onChoose={(value) => set({ split: value })}
        />
      )}
      {(column || show || split || search) && (
        <button type="button" onClick={() => navigate(filtered(place, {}), "replaceState")}>
          Clear
        </button>
      )}
    </div>
  );
}
