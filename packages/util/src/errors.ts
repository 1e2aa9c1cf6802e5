/** A failure that the user can fix. Its message gives the cause and the fix, and is shown without a stack. */
export class UserError extends Error {
  override readonly name: string = "UserError";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or library error, such as `ENOENT`. */
export function codeOf(error: unknown): unknown {
  return error instanceof Error && "code" in error ? error.code : undefined;
}

const DISK_FULL = "The disk is full. Free some space, or choose another folder.";
const NOT_WRITABLE = "Change that path's permissions, or choose another.";

const HINTS: ReadonlyMap<unknown, string> = new Map([
  ["ENOSPC", DISK_FULL],
  ["EDQUOT", DISK_FULL],
  ["SQLITE_FULL", DISK_FULL],
  ["SQLITE_IOERR_SHMSIZE", DISK_FULL],
  // Postgres's SQLSTATE.
  ["53100", DISK_FULL],
  ["SQLITE_CORRUPT", "The store is damaged. Restore it from a backup."],
  ["EACCES", NOT_WRITABLE],
  ["EPERM", NOT_WRITABLE],
  ["EROFS", NOT_WRITABLE],
]);

export function isDiskFull(error: unknown): boolean {
  return HINTS.get(codeOf(error)) === DISK_FULL;
}

/** The error's message, with the usual fix if it is a known system error. */
export function explain(error: unknown): string {
  const hint = HINTS.get(codeOf(error));
  return hint ? `${messageOf(error)}. ${hint}` : messageOf(error);
}
