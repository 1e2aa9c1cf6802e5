import { expect, test } from "vitest";
import type { ClassifiedError } from "../provider.ts";
import { classifyError, isError } from "./errors.ts";

const saying = (message: string, more: object = {}) => ({ error: { message, ...more } });
const LOW_CREDIT = saying("Your credit balance is too low.", { type: "invalid_request_error" });

/** A status of 200 stands for an error inside a reply or a stream. */
const ERRORS: Record<ClassifiedError["cause"], [name: string, status: number, body: unknown][]> = {
  account: [
    ["a proxy's budget", 400, saying("Over.", { type: "budget_exceeded" })],
    [
      "a key's limit",
      403,
      saying("Over.", { code: 403, metadata: { limit_source: "openrouter_key_limit" } }),
    ],
    ["an expired key, in a list", 400, [saying("Renew.", { details: [{ reason: "API_KEY_INVALID" }] })]],
    ["a wrong key, as a string", 400, { code: "Bad argument", error: "Incorrect API key provided: xa***1" }],
    ["a country", 400, saying("No free tier here.", { code: 400, status: "FAILED_PRECONDITION" })],
    ["a disabled encryption key", 400, saying("No.", { details: { error_code: "cmek_key_disabled" } })],
    ["a suspension, by wording", 400, saying("Your account has been suspended.")],
    ["an unverified organization", 404, saying("Your organization must be verified to use the model `m`.")],
    [
      "one wrapped by LiteLLM",
      400,
      saying(`litellm.BadRequestError: AnthropicException - ${JSON.stringify(LOW_CREDIT)}. Group=m`),
    ],
    [
      "one wrapped by OpenRouter",
      400,
      saying("Provider error", { metadata: { raw: JSON.stringify(LOW_CREDIT) } }),
    ],
    ["a model that needs data retention", 400, saying("Your workspace must have data retention enabled.")],
    ["a router's privacy settings", 404, saying("No endpoints found matching your data policy (Free)")],
    ["spent prepayment", 429, saying("Your prepayment credits are depleted.", { code: 429 })],
    ["a spending cap", 429, saying("Your project has exceeded its monthly spending cap.")],
    ["a budget, by wording", 400, saying("The team's monthly budget is exhausted.")],
    ["a key's limit, by wording", 403, saying("Key limit exceeded (total limit).")],
    ["a numeric 402", 200, saying("Add some.", { code: 402 })],
  ],
  filter: [
    ["Anthropic's output filter", 400, saying("Output blocked by content filtering policy")],
    ["OpenAI's prompt filter", 400, saying("Invalid prompt: your prompt was flagged as violating a policy")],
    ["Azure's prompt filter", 400, saying("Filtered.", { code: "content_filter" })],
    ["a router's moderation", 403, saying("Flagged.", { metadata: { flagged_input: "x" } })],
    ["a policy", 200, { type: "response.failed", response: saying("No.", { code: "cyber_policy" }) }],
  ],
  request: [
    ["a thinking budget", 400, saying("The thinking budget exceeded the limit.")],
    ["OpenAI's own parser", 500, saying("The model produced invalid content. Modify your prompt.")],
    ["a long text to embed", 500, saying("input (900 tokens) is too large to process")],
    [
      "a format that the server lacks",
      500,
      saying("1 error: {'msg': \"Input should be 'text' or 'json_object'\"}"),
    ],
    ["a long prompt", 400, saying("Too long.", { code: 400, type: "exceed_context_size_error" })],
    ["a numeric 400", 200, saying("Too long.", { code: 400 })],
    ["an unknown model", 404, saying("No such model.", { code: "model_not_found" })],
    ["the app's own text, quoted", 400, saying("Invalid value: 'my account has been suspended'")],
    ["Ollama's JSON parser", 500, saying("error parsing tool call: raw='insufficient credit', err=EOF")],
    ["Ollama's XML parser", 500, { error: "XML syntax error on line 3: unexpected EOF" }],
    ["Ollama's bare JSON error", 500, saying("invalid character ']' after object key:value pair")],
    ["llama.cpp's parser", 500, saying("Failed to parse input at pos 9: <tool_call>", { code: 500 })],
    [
      "llama.cpp's newer parser",
      200,
      saying("The model produced output that does not match the expected format", { code: 500 }),
    ],
    [
      "Ollama behind LiteLLM",
      500,
      saying('litellm.APIConnectionError: Ollama_chatException - {"error":"error parsing tool call: raw=1"}'),
    ],
    [
      "Gemini behind a router",
      200,
      { choices: [{ finish_reason: "error", native_finish_reason: "MALFORMED_FUNCTION_CALL" }] },
    ],
  ],
  provider: [
    [
      "a rate limit in a stream",
      200,
      saying("Wait.", { type: "invalid_request_error", code: "rate_limit_exceeded" }),
    ],
    [
      "a rate limit that mentions billing",
      429,
      saying("You exceeded your current quota, please check your plan and billing details."),
    ],
    ["a numeric 429", 200, saying("Slow down.", { code: "429", type: "invalid_request_error" })],
    [
      "a 502 inside a choice",
      200,
      { choices: [{ finish_reason: "error", ...saying("Down.", { code: 502 }) }] },
    ],
    ["a code that is no status", 200, saying("Busy.", { code: 1302 })],
    ["a crashed runner", 500, saying("llama runner process has terminated")],
    ["a proxy that was sent HTML", 500, saying("invalid character '<' looking for beginning of value")],
  ],
};

const causeOf = (status: number, body: unknown, tools: object[]) =>
  classifyError({ status, body, text: "", hasRetryAfter: false, request: { tools } }).cause;

test.for(Object.entries(ERRORS).flatMap(([cause, rows]) => rows.map((row) => [cause, ...row] as const)))(
  "the cause is %s for: %s",
  ([cause, , status, body]) => {
    expect(isError(body)).toBe(true);
    expect(causeOf(status, body, [{}])).toBe(cause);
  },
);

test("a bare parser error is the provider's fault if the request offered no tools", () => {
  expect(causeOf(500, saying("invalid character 'x' looking for beginning of value"), [])).toBe("provider");
});

test.for([null, "", {}, { code: null, message: "" }])(
  "a reply whose error field is %j is not an error",
  (error) => {
    expect(isError({ error, status: "completed", output: [] })).toBe(false);
  },
);
