import { isRecord } from "@evalfarm/util";

const REMEMBERED = 4;

function isSame(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (!isRecord(a) || !isRecord(b)) return false;
  const keys = Object.keys(b);
  let index = 0;
  for (const key in a) {
    if (key !== keys[index++] || !isSame(a[key], b[key])) return false;
  }
  return index === keys.length;
}

/**
 * Returns a function that gives back a recent value in place of an equal one. A log's samples repeat a few scores and
 * models, and whatever is kept of each must be copied by the garbage collector.
 */
export function recentSharer<Value>(): (value: Value) => Value {
  const recent: Value[] = [];
  let next = 0;
  return (value) => {
    for (const known of recent) if (isSame(value, known)) return known;
    return (recent[next++ % REMEMBERED] = value);
  };
}
