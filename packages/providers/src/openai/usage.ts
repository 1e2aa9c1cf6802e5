import { type JsonObject, countIn, recordIn } from "../fields.ts";
import { NO_TOKENS, type TokenCounts } from "../tokens.ts";

/** Chat Completions and Responses report usage alike under different names, with cached tokens inside the input. */
export function readUsage(
  usage: JsonObject,
  inputName: string,
  outputName: string,
): { tokens: TokenCounts | null; hasUnlistedCharges: boolean } {
  // Audio and the 12-hour cache have their own rates, which the price list lacks.
  const hasOwnRate = (part: JsonObject): unknown =>
    countIn(part["audio_tokens"]) || countIn(recordIn(part["cache_write_tokens_details"])["ttl_12h_tokens"]);
  const hasUnlistedCharges = Object.values(usage).map(recordIn).some(hasOwnRate);
  const [input, output] = [countIn(usage[inputName]), countIn(usage[outputName])];
  if (input === null || output === null) return { tokens: null, hasUnlistedCharges };
  const details = recordIn(usage[`${inputName}_details`]);
  const cacheRead = Math.min(input, countIn(details["cached_tokens"]) ?? 0);
  const cacheWrite = Math.min(input - cacheRead, countIn(details["cache_write_tokens"]) ?? 0);
  const tokens = {
    ...NO_TOKENS,
    input: input - cacheRead - cacheWrite,
    cacheRead,
    cacheWrite,
    // Some compatible servers count reasoning only in the total.
    output: Math.max(output, (countIn(usage["total_tokens"]) ?? 0) - input),
    reasoning: countIn(recordIn(usage[`${outputName}_details`])["reasoning_tokens"]),
  };
  return { tokens, hasUnlistedCharges };
}
