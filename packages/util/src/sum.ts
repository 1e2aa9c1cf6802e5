export function sum<Item>(items: ArrayLike<Item>, valueOf: (item: Item) => number): number {
  let total = 0;
  // An indexed loop: every statistic calls this, and an iterator would double their time.
  for (let at = 0; at < items.length; at++) total += valueOf(items[at] as Item);
  return total;
}
