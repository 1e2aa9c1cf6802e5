import { FarmClient } from "@evalfarm/client";
import { DEFAULT_PROJECT } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Defer } from "../cleanup.ts";

const RECONNECT_TIMEOUT_MS = 120_000;

/** Tokens come from the environment, since any user of a machine can read a command line. */
export function tokenIn(variable: string): string | undefined {
  const token = process.env[variable]?.trim();
  if (!token || /^[!-~]{16,}$/.test(token)) return token || undefined;
  throw new UserError(
    `${variable} is not a valid token, which has 16 or more printable ASCII characters. Copy it again.`,
  );
}

export function farmToken(): string {
  const token = tokenIn("EVALFARM_TOKEN");
  if (token) return token;
  throw new UserError(
    "A shared farm needs a token in EVALFARM_TOKEN. Its admin makes one with: evalfarm token create",
  );
}

export function connectTo(address: string, defer: Defer): FarmClient {
  const client = new FarmClient({ address, token: farmToken(), retryForMs: RECONNECT_TIMEOUT_MS });
  defer(() => client.close());
  return client;
}

/** The requested project, or else the token's only one. */
export async function projectFor(client: FarmClient, asked: string | undefined): Promise<string> {
  if (asked) return asked;
  const { projects } = await client.identity();
  if (projects.length <= 1) return projects[0] ?? DEFAULT_PROJECT;
  throw new UserError(
    `The token is for several projects. Choose one with --project: ${projects.join(", ")}.`,
  );
}
