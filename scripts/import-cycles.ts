import { posix } from "node:path";

/** The two entries of one folder that an import links: each is a file, or the subfolder that holds it. */
function siblingsOf(importer: string, imported: string): [string, string] {
  const [from, to] = [importer.split("/"), imported.split("/")];
  const depth = from.findIndex((part, index) => part !== to[index]) + 1;
  return [from.slice(0, depth).join("/"), to.slice(0, depth).join("/")];
}

/**
 * Finds import cycles among the files and subfolders of each folder. Unlike the linter's rule, it counts
 * type-only imports, and two folders that import from each other.
 * @param imports the specifiers that each file imports.
 */
export function importCycles(imports: ReadonlyMap<string, readonly string[]>): string[] {
  const graph = new Map<string, Set<string>>();
  for (const [file, specifiers] of imports) {
    for (const specifier of specifiers.filter((name) => name.startsWith("."))) {
      const [from, to] = siblingsOf(file, posix.join(posix.dirname(file), specifier));
      graph.set(from, (graph.get(from) ?? new Set<string>()).add(to));
    }
  }

  const cycles: string[] = [];
  const visited = new Set<string>();
  const visit = (node: string, path: readonly string[]): void => {
    if (path.includes(node)) {
      cycles.push(`import cycle: ${[...path.slice(path.indexOf(node)), node].join(" → ")}`);
    }
    if (visited.has(node)) return;
    visited.add(node);
    for (const next of graph.get(node) ?? []) visit(next, [...path, node]);
  };
  for (const node of graph.keys()) visit(node, []);
  return cycles;
}
