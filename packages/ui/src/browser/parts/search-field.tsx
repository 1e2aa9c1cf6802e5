import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

const DEBOUNCE_MS = 150;

interface SearchFieldProps {
  value: string;
  placeholder: string;
  /** Called once the typing pauses. */
  onSearch(this: void, text: string): void;
}

export function SearchField({ value, placeholder, onSearch }: SearchFieldProps): JSX.Element {
  const [typed, setTyped] = useState<string | null>(null);
  const latest = useRef(onSearch);
  latest.current = onSearch;
  useEffect(() => {
    if (typed === null) {
      return undefined;
    }
    const timer = setTimeout(() => {
      latest.current(typed);
      setTyped(null);
    }, DEBOUNCE_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  return (
    <label class="field wide">
      Search
      <input
        type="search"
        value={typed ?? value}
        placeholder={placeholder}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
    </label>
  );
}
