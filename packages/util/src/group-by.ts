/** `Map.groupBy`, which Node 20 lacks. Leaves out the items whose key is null. */
export function groupBy<Item, Key>(
  items: Iterable<Item>,
  keyOf: (item: Item) => Key | null,
): Map<Key, [Item, ...Item[]]> {
  const groups = new Map<Key, [Item, ...Item[]]>();
  // Neighbours often share a key. Such a run takes one look-up, and an array of just its size.
  const run: Item[] = [];
  let [runKey, length]: [Key | null, number] = [null, 0];
  const endRun = (): void => {
    if (runKey === null) return;
    const group = groups.get(runKey);
    if (group) for (let at = 0; at < length; at++) group.push(run[at] as Item);
    else groups.set(runKey, run.slice(0, length) as [Item, ...Item[]]);
  };
  for (const item of items) {
    const key = keyOf(item);
    if (key === null) continue;
    if (key !== runKey) {
      endRun();
      runKey = key;
      length = 0;
    }
    run[length++] = item;
  }
  endRun();
  return groups;
}
