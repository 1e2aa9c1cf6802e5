import { MessageChannel } from "node:worker_threads";
import type { Run } from "../run.ts";
import { serveThread } from "./serve.ts";
import { type StartThread, Threads } from "./threads.ts";

/** Stands in for a thread, which needs the bundle. Every message still crosses a real port. */
export const startInProcess: StartThread = () => {
  const { port1, port2 } = new MessageChannel();
  serveThread(port2);
  return Object.assign(port1, { terminate: async () => port1.close() });
};

export function runOnThread(run: Run): Promise<void> {
  return new Threads(run.store, null).runWorkflowOn(startInProcess, run);
}
