import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import * as z from "zod";
import { type App, type Edit, sampling } from "../simulation/app.ts";
import type { Random } from "../simulation/random.ts";

const casesSchema = z.array(z.int());
const messageSchema = z.union([
  z.object({ evaluate: z.coerce.number(), cases: casesSchema }),
  z.object({ propose: z.coerce.number(), cases: casesSchema }),
  z.object({ best: z.coerce.number(), claimed: z.number() }),
]);

/** The arguments of `gepa.optimize`. Cases are given by index. */
export interface GepaOptions {
  trainset: number[];
  valset: number[];
  max_metric_calls: number;
  seed: number;
}

export interface Gepa {
  /** The app that it returns, and the gain that its own scores show if that is a changed one. */
  optimize(
    start: App,
    edit: Edit,
    random: Random,
    options: GepaOptions,
  ): Promise<{ app: App; claim: number | null; proposals: number }>;
  stop(): void;
}

/** Starts the real `gepa` package, whose attempts and proposals are drawn here, by the code that draws evalfarm's. */
export function startGepa(): Gepa {
  const child = spawn("/usr/bin/python3", ["bench/gepa/optimize.py"], {
    env: { PYTHONPATH: "node_modules/.cache/evalfarm/gepa" },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const exchange = async (sent: unknown): Promise<z.infer<typeof messageSchema>> => {
    child.stdin.write(`${JSON.stringify(sent)}\n`);
    return messageSchema.parse(JSON.parse(String((await lines.next()).value)));
  };
  return {
    async optimize(start, edit, random, options) {
      const apps = [start];
      const appAt = (version: number): App => apps[version] ?? start;
      let message = await exchange(options);
      while (!("best" in message)) {
        if ("propose" in message) {
          apps.push(edit(appAt(message.propose), random, { failures: message.cases }));
          message = await exchange(String(apps.length - 1));
        } else {
          const { logits } = appAt(message.evaluate);
          message = await exchange(
            message.cases.map((at) => Number(random.uniform() < sampling(logits[at] ?? 0))),
          );
        }
      }
      return {
        app: appAt(message.best),
        claim: message.best === 0 ? null : message.claimed,
        proposals: apps.length - 1,
      };
    },
    stop: () => void child.stdin.end(),
  };
}
