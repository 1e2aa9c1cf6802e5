import { usageSchema } from "@evalfarm/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { messages } from "./anthropic/messages.ts";
import { converse } from "./bedrock/converse.ts";
import { invoke } from "./bedrock/invoke.ts";
import { genericEndpoint } from "./common/generic-endpoint.ts";
import { generateContent } from "./gemini/generate-content.ts";
import { chatCompletions } from "./openai/chat-completions.ts";
import { responses } from "./openai/responses.ts";
import { usageOf } from "./tokens.ts";

const TYPES =
  "message_start content_block_start content_block_delta message_delta message_stop error response.completed response.output_text.delta";
const count = fc.oneof({ arbitrary: fc.nat(1000), weight: 8 }, fc.double(), fc.jsonValue({ maxDepth: 1 }));
const orJunk = (shape: Record<string, fc.Arbitrary<unknown>>) =>
  fc.oneof({ arbitrary: fc.record(shape, { requiredKeys: [] }), weight: 8 }, fc.jsonValue({ maxDepth: 2 }));
const counts = (names: string) => Object.fromEntries(names.split(" ").map((name) => [name, count]));
const details = orJunk(counts("cached_tokens cache_write_tokens reasoning_tokens thinking_tokens"));
const usage = orJunk({
  ...counts(
    "input_tokens output_tokens prompt_tokens completion_tokens total_tokens cache_read_input_tokens cache_creation_input_tokens",
  ),
  input_tokens_details: details,
  prompt_tokens_details: details,
  output_tokens_details: details,
});
const delta = orJunk({
  text: fc.string(),
  content: fc.string(),
  tool_calls: fc.array(orJunk({ index: count, function: fc.jsonValue() })),
});
const event = fc.record({
  type: fc.constantFrom(...TYPES.split(" ")),
  index: count,
  delta,
  usage,
  usageMetadata: orJunk(
    counts("promptTokenCount cachedContentTokenCount candidatesTokenCount thoughtsTokenCount"),
  ),
  candidates: fc.array(
    orJunk({ index: count, content: orJunk({ parts: fc.array(delta, { maxLength: 2 }) }) }),
    { maxLength: 1 },
  ),
  contentBlockDelta: orJunk({ contentBlockIndex: count, delta }),
  metadata: orJunk({ usage: orJunk(counts("inputTokens outputTokens cacheWriteInputTokens")) }),
  message: orJunk({ usage }),
  response: orJunk({ usage, output: fc.array(delta) }),
  choices: fc.array(orJunk({ index: count, delta, finish_reason: fc.string() }), { maxLength: 2 }),
});

test.each(
  Object.entries({
    chatCompletions,
    messages,
    responses,
    genericEndpoint,
    generateContent,
    converse,
    invoke,
  }),
)("%s reads non-negative integer token counts, or none, from any stream", (_, endpoint) => {
  let counted = 0;
  const property = fc.property(fc.array(event, { maxLength: 5 }), (events) => {
    const reader = endpoint.readStream({ maxOutput: null });
    for (const each of events) reader.read(each);
    const { tokens } = reader.summary();
    if (!tokens) return;
    counted += 1;
    usageSchema.parse(usageOf(tokens));
    expect(Object.values(tokens).filter((n) => n !== null && !(Number.isSafeInteger(n) && n >= 0))).toEqual(
      [],
    );
  });
  fc.assert(property, { seed: 1, numRuns: 120 });
  expect(counted).toBeGreaterThan(0);
});
