/** A failure that the user can mend. Its message gives the cause and the cure, and is shown without a stack. */
export class UserError extends Error {
  override readonly name: string = "UserError";
}

/** A request that the API turns down, with the HTTP status that says how. */
export class ApiRefusal extends UserError {
  override readonly name = "ApiRefusal";
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** No coordinator answered at a farm's address, though one may later. */
export class FarmAway extends UserError {
  override readonly name = "FarmAway";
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

const CURES: ReadonlyMap<unknown, string> = new Map([
  ["ENOSPC", DISK_FULL],
  ["EDQUOT", DISK_FULL],
  ["SQLITE_FULL", DISK_FULL],
  ["SQLITE_IOERR_SHMSIZE", DISK_FULL],
  ["SQLITE_CORRUPT", "The store is damaged. Restore it from a backup."],
  ["EACCES", NOT_WRITABLE],
  ["EPERM", NOT_WRITABLE],
  ["EROFS", NOT_WRITABLE],
]);

export function isDiskFull(error: unknown): boolean {
  return CURES.get(codeOf(error)) === DISK_FULL;
}

/** The message, with the cure where it is a system error that has a usual one. */
export function explain(error: unknown): string {
  const cure = CURES.get(codeOf(error));
  return cure ? `${messageOf(error)}. ${cure}` : messageOf(error);
}

/** Names the first few of many, for a message. */
export function listSome(names: readonly string[], most = 10): string {
  const shown = names.slice(0, most).join(", ");
  return names.length > most ? `${shown} and ${names.length - most} more` : shown;
}
