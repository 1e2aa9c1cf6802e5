/** The method by which an object that reads its values on demand copies itself without reading them. */
export const COPY_WITH: unique symbol = Symbol("copyWith");

interface SelfCopying<Item> {
  [COPY_WITH]?(changes: Partial<Item>): Item;
}

/**
 * Like `{ ...item, ...changes }`, but values that were not in memory stay out of it. With a spread, Node 20 would also give
 * each copy a hidden class of its own, at several times the memory and time.
 */
export function copyWith<Item extends object>(item: Item, changes: Partial<NoInfer<Item>>): Item {
  return (item as SelfCopying<Item>)[COPY_WITH]?.(changes) ?? Object.assign({}, item, changes);
}
