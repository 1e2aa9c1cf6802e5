/** Returns a function that makes names unique: `name`, then `name #2`, `name #3` and so on. */
export function distinctNames(): (name: string) => string {
  const uses = new Map<string, number>();
  return (name) => {
    let count = uses.get(name) ?? 0;
    let distinct = name;
    while (uses.has(distinct)) distinct = `${name} #${(count += 1)}`;
    uses.set(distinct, 1).set(name, Math.max(count, 1));
    return distinct;
  };
}
