import type { Split } from "@evalfarm/protocol";
import { splitNames } from "@evalfarm/decision/figures";
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Choice } from "../parts/basics.tsx";
import { go, usePlace } from "../place.tsx";
import { type CaseFilter, showingsFor } from "./filter.ts";
import { filtered } from "./links.tsx";

const TYPING_MS = 150;

interface FiltersProps {
  /** What a column is, such as "Variant". */
  noun: string;
  columns: readonly string[];
  splits: readonly Split[];
}

export function Filters({ noun, columns, splits }: FiltersProps): JSX.Element {
  const place = usePlace();
  const { column = "", against = "", show = "", split = "", search = "" } = place;
  const set = (change: CaseFilter<string>): void => go({ ...place, ...change }, "replaceState");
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
  const showings = showingsFor(place, columns);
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
      <Choice
        label="Show"
        value={showings.has(show) ? show : ""}
        options={[
          ["", "all cases"],
          ...[...showings].map(([name, { text }]) => [name, `cases ${text}`] as const),
        ]}
        onChoose={(value) => set({ show: value })}
      />
      {columns.length > 1 && (
        <Choice
          label={noun}
          value={column}
          options={[["", "all"], ...named]}
          onChoose={(value) => set({ column: value })}
        />
      )}
      {columns.length > 1 && column && (
        <Choice
          label="Against"
          value={against === column ? "" : against}
          options={[["", "none"], ...named.filter(([name]) => name !== column)]}
          onChoose={(value) => set({ against: value })}
        />
      )}
      {splits.length > 0 && (
        <Choice
          label="Split"
          value={split}
          options={[["", "all"], ...splits.map((name) => [name, splitNames([name])] as const)]}
          onChoose={(value) => set({ split: value })}
        />
      )}
      {(column || show || split || search) && (
        <button type="button" onClick={() => go(filtered(place, {}), "replaceState")}>
          Clear
        </button>
      )}
    </div>
  );
}
