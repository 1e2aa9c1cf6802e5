import { expect, test } from "vitest";
import { isAnotherModel } from "./model-names.ts";

test.each([
  ["openai/gpt-4o", "gpt-4o-2024-08-06"],
  ["openai:chat:gpt-4o", "gpt-4o"],
  ["openai:gpt-4.1", "gpt-4.1-2025-04-14"],
  ["gpt-4", "gpt-4-0613"],
  ["anthropic:messages:claude-sonnet-4-5", "claude-sonnet-4-5-20250929"],
  ["anthropic/claude-3-5-haiku-latest", "claude-3-5-haiku-20241022"],
  ["claude-sonnet-4-0", "claude-sonnet-4-20250514"],
  ["bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5-20250929"],
  [
    "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-3-haiku-20240307-v1:0",
    "claude-3-haiku-20240307",
  ],
  ["vertex:claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet-20241022"],
  ["publishers/google/models/gemini-2.0-flash", "gemini-2.0-flash-001"],
  ["openrouter/anthropic/claude-3.5-sonnet:beta", "claude-3-5-sonnet-20241022"],
  ["ollama:chat:mistral:latest", "mistral"],
  ["mistral/mistral-large-latest", "mistral-large-2411"],
  ["global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"],
  ["text-embedding-ada-002", "text-embedding-ada-002-v2"],
  ["azure:chat:support-bot", "gpt-4o"],
  ["mockllm/model", "mockllm"],
])("%s may answer as %s", (asked, answered) => {
  expect(isAnotherModel(asked, answered)).toBe(false);
});

test.each([
  ["gpt-4o", "gpt-4o-mini"],
  ["openai:chat:gpt-4o-mini", "gpt-4o-2024-08-06"],
  ["gpt-4", "gpt-4.1"],
  ["claude-sonnet-4", "claude-sonnet-4-5-20250929"],
  ["us.anthropic.claude-opus-4-20250514-v1:0", "claude-sonnet-4-20250514"],
  ["ollama:llama3.1:70b", "llama3.1:8b"],
  ["mistral:7b", "gemma:7b"],
  ["deepseek-v3", "deepseek-v2"],
  ["azure/gpt-4o", "gpt-4o-mini"],
])("%s is not %s", (asked, answered) => {
  expect(isAnotherModel(asked, answered)).toBe(true);
});
