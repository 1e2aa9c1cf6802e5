import type { Config } from "./config.ts";

/** Where a worker puts the built-in proposer, for a command that names it. */
export const BUILT_IN_PROPOSER = "/evalfarm/proposer/main.mjs";

/**
 * The proposer's command line. The built-in proposer runs as a command too; of its settings, only the model and effort
 * may hold placeholders.
 */
export function proposeCommand(propose: NonNullable<Config["propose"]>): string[] {
  if (Array.isArray(propose)) return propose;
  const { model, upstream, effort, max_tokens } = propose;
  const brief = ["failures", "allowed", "history", "traces"].map((name) => [name, `{${name}}`]);
  // `guidance` is URI-encoded, so that braces in it are not taken for placeholders.
  const guidance = propose.guidance && encodeURIComponent(propose.guidance);
  const settings = { model, upstream, effort, max_tokens, guidance };
  const options = [...brief, ...Object.entries(settings)].filter(([, value]) => value !== undefined);
  return ["{node}", BUILT_IN_PROPOSER, ...options.map(([name, value]) => `--${name}=${value}`)];
}
