import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CHECKOUT } from "../support/cli.ts";

/** Its threads spin while they wait for each other, which on a busy machine takes longer than the work. */
const ONE_THREAD = ["--threads", "1"];

/** Serves a small real model with llama.cpp, and returns a function that stops it. */
export async function serveModel(kind: "chat" | "embeddings", port: number, ...flags: string[]) {
  const server = spawn(
    join(CHECKOUT, "../shared/rigs/model"),
    [kind, String(port), ...ONE_THREAD, ...flags],
    {
      stdio: ["ignore", "ignore", "pipe"],
    },
  );
  let log = "";
  server.stderr.on("data", (text) => (log = (log + text).slice(-4000)));
  const isReady = async () => (await fetch(`http://127.0.0.1:${port}/health`).catch(() => null))?.ok;
  while (!(await isReady())) {
    if (server.exitCode !== null) throw new Error(`The model's server did not start: ${log}`);
    await sleep(200);
  }
  return async () => {
    server.kill();
    await once(server, "close");
  };
}
