// Runs the built CLI once for each message. See warm-cli.ts.
import { load } from "../../apps/cli/bin/load.js";

const { runCli } = load(["sweep"]);

/** A larger process is slow to fork, so it exits after its command. */
const MAX_RSS_BYTES = 300e6;

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

process.on("message", ({ args, cwd, env, mark }) => {
  for (const signal of SIGNALS) process.removeAllListeners(signal);
  process.chdir(cwd);
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);

  // The command ends when its own process would: once nothing keeps the event loop alive.
  process.channel.unref();
  let hasReturned = false;
  process.once("beforeExit", () => {
    // Node's exit code for a top-level `await` that never settles.
    if (!hasReturned) process.exit(13);
    if (process.memoryUsage.rss() > MAX_RSS_BYTES) return;
    const code = process.exitCode ?? 0;
    process.exitCode = undefined;
    // A signal for the command that has just ended may still be on its way.
    for (const signal of SIGNALS) process.removeAllListeners(signal).on(signal, () => {});
    process.chdir("/");
    process.channel.ref();
    for (const stream of [process.stdout, process.stderr]) stream.write(`${mark}${code}\n`);
  });
  void runCli(args).then(() => (hasReturned = true));
});
