import type { CaseDraft } from "./rows.ts";

/** Caps each pool, since nothing is shared if every case has values of its own. */
const MAX_POOL_SIZE = 10_000;
const MAX_CHARS = 200;
const REPEATING = ["expected", "check", "split", "group", "suite", "image"] as const;

function pool<Value>(): (key: string, value: Value) => Value {
  const known = new Map<string, Value>();
  return (key, value) => {
    if (key.length > MAX_CHARS) return value;
    if (!known.has(key) && known.size < MAX_POOL_SIZE) known.set(key, value);
    return known.get(key) ?? value;
  };
}

/** Returns a function that has cases share their equal labels and `fields`, which take as much memory as a short input. */
export function partSharer(): (draft: CaseDraft) => CaseDraft {
  const [texts, fields] = [pool<string>(), pool<CaseDraft["fields"]>()];
  return (draft) => {
    const parts: Partial<Record<(typeof REPEATING)[number], unknown>> = draft;
    for (const name of REPEATING) {
      const value = parts[name];
      if (typeof value === "string") parts[name] = texts(value, value);
    }
    draft.fields = fields(JSON.stringify(draft.fields), Object.freeze(draft.fields));
    return draft;
  };
}
