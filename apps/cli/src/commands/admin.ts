import { backUp, migrate, openStore, restore, openExistingStore } from "@evalfarm/coordinator";
import {
  DEFAULT_PROJECT,
  type Role,
  type Token,
  type TokenManager,
  spansAllProjects,
  tokenRequestSchema,
} from "@evalfarm/protocol";
import { UserError, formatBytes, pluralize, sum } from "@evalfarm/util";
import { toColumns } from "@evalfarm/ui";
import { withCleanup } from "../cleanup.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { stderrLogger } from "../farm/log.ts";
import { connectTo } from "../farm/shared.ts";
import { catchInterruption, exitIfInterrupted } from "../interruption.ts";
import { Output } from "../terminal/output.ts";

export interface TokenFlags {
  store?: string;
  farm?: string;
  json?: boolean;
}

export interface NewTokenFlags extends TokenFlags {
  name: string;
  role: Role;
  project?: string[];
}

/** Manages tokens in the store or through the API. Writing the store needs no token, which is how a farm gets its first. */
function withTokenManager(
  flags: TokenFlags,
  mayCreateStore: boolean,
  work: (manager: TokenManager, output: Output) => Promise<void>,
): Promise<void> {
  return withCleanup(async (defer) => {
    if (flags.store !== undefined) {
      const store = await (mayCreateStore ? openStore(flags.store, "guest") : openExistingStore(flags.store));
      defer(() => store.close());
      await work(store.tokens, new Output(flags));
    } else if (flags.farm) {
      await work(connectTo(flags.farm, defer), new Output(flags));
    } else {
      throw new UserError(
        "Give --store DIR on the coordinator's machine, or --farm URL with an admin's token.",
      );
    }
  });
}

function printTokens(tokens: readonly Token[], output: Output): void {
  const rows = tokens.map(({ id, name, role, projects, created_at, revoked_at }) => [
    id,
    name,
    role,
    projects.join(", ") || "all",
    created_at.slice(0, 10),
    revoked_at?.slice(0, 10) ?? "",
  ]);
  const header = ["id", "name", "role", "projects", "created", "revoked"];
  output.result((screen) => toColumns({ caption: "Tokens", header, rows }, screen));
}

export function createToken({ name, role, project, ...flags }: NewTokenFlags): Promise<void> {
  const projects = [...new Set(project ?? (spansAllProjects(role) ? [] : [DEFAULT_PROJECT]))];
  const { data, error } = tokenRequestSchema.safeParse({ name, role, projects });
  if (!data) {
    const problems = error.issues.map(
      ({ path, message }) => `--${path[0] === "name" ? "name" : "project"}: ${message}.`,
    );
    throw new UserError(problems.join(" "));
  }
  return withTokenManager(flags, true, async (manager, output) => {
    const token = await manager.createToken(data);
    if (!output.json) output.result(token.secret);
    output.note(`The token's id is ${token.id}. Its secret is not stored, and cannot be shown again.`);
    output.document(token);
  });
}

export function listTokens(flags: TokenFlags): Promise<void> {
  return withTokenManager(flags, false, async (manager, output) => {
    const tokens = await manager.listTokens();
    printTokens(tokens, output);
    output.document({ tokens });
  });
}

export function revokeToken(id: string, flags: TokenFlags): Promise<void> {
  return withTokenManager(flags, false, async (manager, output) => {
    const token = await manager.revokeToken(id);
    printTokens([token], output);
    output.document(token);
  });
}

export async function copyCommand(
  direction: "backup" | "restore",
  from: string,
  to: string,
  flags: { json?: boolean },
): Promise<void> {
  const output = new Output(flags);
  const copied = await (direction === "backup" ? backUp : restore)(from, to, stderrLogger());
  output.result(
    `${to} now holds ${pluralize(copied.runs, "run")} and ${pluralize(copied.blobs, "blob")}, each checked against its hash.`,
  );
  output.document(copied);
}

export interface MigrateFlags {
  from: string;
  store: string;
  blobs: string;
  json?: boolean;
}

export async function migrateCommand(flags: MigrateFlags): Promise<ExitCode> {
  const [output, signal] = [new Output(flags), catchInterruption()];
  try {
    const moved = await withCleanup((defer) => migrate({ ...flags, signal, logger: stderrLogger() }, defer));
    const rows = sum(Object.values(moved.rows), (count) => count);
    output.result(
      `Copied ${pluralize(moved.runs, "run")} and ${pluralize(moved.tokens, "token")} (${pluralize(rows, "row")}) to Postgres, and ${pluralize(moved.blobs, "blob")} (${formatBytes(moved.bytes)}) to ${flags.blobs}, each checked against its hash.`,
    );
    output.note(`${flags.from} is unchanged. Start the coordinator with the new --store.`);
    output.document(moved);
    return EXIT.done;
  } catch (error) {
    if (signal.aborted) output.note("Interrupted. Run the same command again to continue.");
    return exitIfInterrupted(error, signal);
  }
}
