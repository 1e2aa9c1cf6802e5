import { FarmClient } from "@evalfarm/client";
import * as z from "zod";
import { parseArgument } from "./parse-argument.ts";

const farmSchema = z.strictObject({
  url: z.string().trim().min(1),
  token: z.string().trim().min(1),
  /** How long to keep retrying when a coordinator that has answered before becomes unreachable. */
  patience_seconds: z.number().nonnegative().default(120),
});
export type FarmOptions = z.input<typeof farmSchema>;

/** A client of a shared farm. Nothing is sent until its first call. `close` it when done. */
export function connect(options: FarmOptions): FarmClient {
  const { url, token, patience_seconds } = parseArgument(farmSchema, options, "connect");
  return new FarmClient({ address: url, token, retryForMs: 1000 * patience_seconds });
}
