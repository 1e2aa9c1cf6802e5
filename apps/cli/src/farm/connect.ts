import { FarmClient } from "@evalfarm/client";
import { readOperatorConfig } from "@evalfarm/formats";
import { DEFAULT_PROJECT, type RunSpec } from "@evalfarm/protocol";
import type { Defer } from "../cleanup.ts";
import type { Output } from "../terminal/output.ts";
import type { LocalFarmOptions } from "./local.ts";
import { connectTo, projectFor } from "./shared.ts";

interface Connection {
  client: FarmClient;
  /** The project that a new run belongs to. */
  project(this: void): Promise<string>;
  /** Rethrows the error. If the private farm has failed, throws that failure instead, since it is the cause. */
  explain(this: void, error: unknown): never;
}

interface ConnectOptions {
  /** Where a private farm keeps its store. */
  home: LocalFarmOptions["folder"];
  spec: RunSpec;
  hasCaseImages?: boolean;
  flags: {
    farm?: string;
    resume?: boolean;
    project?: string;
    concurrency?: number;
    operatorConfig?: string;
    localModel?: string;
  };
  output: Output;
}

/** Connects to the shared farm that the flags name, or else starts a private farm. */
export async function connectFarm(
  { home, spec, hasCaseImages = false, flags, output }: ConnectOptions,
  defer: Defer,
): Promise<Connection> {
  if (flags.farm) {
    const client = connectTo(flags.farm, defer);
    await home.make();
    return {
      client,
      project: () => projectFor(client, flags.project),
      explain: (error) => {
        throw error;
      },
    };
  }
  const operator = await readOperatorConfig(flags.operatorConfig, flags.localModel);
  const choices = { driver: spec.sandbox.driver, concurrency: flags.concurrency };
  const run = { spec, hasCaseImages, isResumed: flags.resume ?? false };
  // Imported lazily: the coordinator and the worker are half of the bundle, and would slow every other command's start.
  const { startLocalFarm } = await import("./local.ts");
  const { failed, ...farm } = await startLocalFarm({ folder: home, operator, choices, run, output }, defer);
  const client = new FarmClient({ ...farm, retryForMs: 0 });
  defer(() => client.close());
  failed.addEventListener("abort", () => void client.close());
  return {
    client,
    project: () => Promise.resolve(DEFAULT_PROJECT),
    explain: (error) => {
      throw failed.aborted ? failed.reason : error;
    },
  };
}
