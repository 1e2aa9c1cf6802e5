import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Env } from "@evalfarm/providers";

/** Takes AWS_REGION from the AWS profile if no variable names one. It reads only files, never a metadata server. */
export async function withProfileRegion(env: Env): Promise<Env> {
  const { AWS_REGION, AWS_DEFAULT_REGION, AWS_CONFIG_FILE, AWS_PROFILE } = env;
  // Most machines have no profile, and need not load the library.
  const hasProfile = AWS_CONFIG_FILE || existsSync(join(homedir(), ".aws"));
  if (AWS_REGION || AWS_DEFAULT_REGION || !hasProfile) return env;
  const { parseKnownFiles } = await import("@smithy/core/config");
  const profiles = await parseKnownFiles({});
  return { ...env, AWS_REGION: profiles[AWS_PROFILE || "default"]?.["region"] };
}
