/** A generator as an iterable that starts again on each pass, for items that need not all be in memory. */
export function repeatable<Item>(generate: () => Iterator<Item>): Iterable<Item> {
  return { [Symbol.iterator]: generate };
}

/** Maps each item when it is reached, on each pass. */
export function mapLazily<Item, Mapped>(
  items: Iterable<Item>,
  map: (item: Item, index: number) => Mapped,
): Iterable<Mapped> {
  return repeatable(function* () {
    let index = 0;
    for (const item of items) yield map(item, index++);
  });
}

export function findIn<Item>(
  items: Iterable<Item>,
  isWanted: (item: Item, index: number) => boolean,
): Item | undefined {
  let index = 0;
  for (const item of items) if (isWanted(item, index++)) return item;
  return undefined;
}
