import type { Json } from "@evalfarm/util";
import { type Answer, type Body, type Dialect, NO_TOKENS, countIn, nameIn, recordIn } from "./dialect.ts";

function answerOf(reply: Body): Answer {
  const usage = recordIn(reply["usage"]);
  const input = countIn(usage["prompt_tokens"] ?? usage["input_tokens"]);
  const output = countIn(usage["completion_tokens"] ?? usage["output_tokens"]) ?? 0;
  return {
    model: nameIn(reply["model"]),
    stopReason: null,
    serviceTier: null,
    tokens: input === null ? null : { ...NO_TOKENS, input, output },
    reasoned: false,
    content: reply as Json,
  };
}

/** For embeddings, free calls and the paths that an operator allows: whatever usage a reply states. */
export const otherPaths: Dialect = {
  asking: (request) => ({ maxOutput: countIn(request["max_tokens"]) ?? 0, reasoning: null, settings: {} }),
  whole: answerOf,
  stream() {
    let last: Body = {};
    return {
      isCounted: true,
      isWhole: true,
      read(event) {
        last = { ...last, ...event, usage: event["usage"] ?? last["usage"] ?? null };
        return "more";
      },
      answer: () => answerOf(last),
    };
  },
};
