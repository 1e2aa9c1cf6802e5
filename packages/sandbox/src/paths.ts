/** Whether an absolute, normalised path is the folder or lies beneath it. */
export function isWithin(path: string, folder: string): boolean {
  return path.startsWith(folder) && (folder === "/" || (path[folder.length] ?? "/") === "/");
}

export function isBeneath(path: string, folder: string): boolean {
  return path !== folder && isWithin(path, folder);
}
