import { resolve } from "node:path";

/** The pinned promptfoo's command, which scripts/setup.sh installs. Tests and benchmarks run from the checkout's root. */
export const PROMPTFOO = resolve("node_modules/.cache/evalfarm/promptfoo/node_modules/.bin/promptfoo");

/**
 * Keeps promptfoo's files in `folder`, and its traffic on this machine. It reports even that its telemetry is off, so
 * its proxy is a local server, which opens no tunnel.
 */
export function promptfooEnv(folder: string, localUrl: string): Record<string, string> {
  return {
    PROMPTFOO_CONFIG_DIR: folder,
    PROMPTFOO_DISABLE_TELEMETRY: "1",
    PROMPTFOO_DISABLE_UPDATE: "1",
    PROMPTFOO_DISABLE_SHARING: "1",
    // It can crash on exit while this log is still being written.
    PROMPTFOO_DISABLE_DEBUG_LOG: "1",
    HTTPS_PROXY: new URL(localUrl).origin,
  };
}
