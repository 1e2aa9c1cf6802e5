import { expect, test } from "vitest";
import { PROVIDERS } from "../registry.ts";

const DATA = { url: "https://shop.test", fileUri: "gs://b/o", tools: [{ type: "web_search" }] };
const parts = (...given: object[]) => ({ contents: [{ parts: given }] });
const content = (...given: object[]) => ({ messages: [{ role: "user", content: given }] });
const S3 = { source: { s3Location: { uri: "s3://b/o" } } };

test.for<[string, object, string?]>([
  ["gemini", { tools: [{ functionDeclarations: [{ parametersJsonSchema: DATA }] }, { computer_use: {} }] }],
  ["gemini", parts({ functionCall: { args: DATA } }, { function_response: { response: DATA } })],
  ["gemini", { generationConfig: { responseJsonSchema: DATA }, ...parts({ inlineData: { data: "aGk=" } }) }],
  ["gemini", { tools: { url_context: {} } }, "url_context"],
  ["gemini", { tools: [{ functionDeclarations: [], yetUnknown: {} }] }, "yetUnknown"],
  ["gemini", { cachedContent: "", cached_content: "cachedContents/1" }, "cachedContent"],
  ["gemini", parts({ fileData: { fileUri: "gs://b/o" } }), "gs://b/o"],
  ["gemini", parts({ functionResponse: { parts: [{ file_data: { file_uri: "gs://b/o" } }] } }), "gs://b/o"],
  ["gemini", { instances: [{ image: { gcsUri: "gs://b/o" } }] }, "gs://b/o"],
  ["gemini", { parameters: { storageUri: "gs://b/o" } }, "gs://b/o"],
  [
    "bedrock",
    {
      toolConfig: {
        tools: [{ toolSpec: { inputSchema: { json: DATA } } }, { cachePoint: { type: "default" } }],
      },
    },
  ],
  ["bedrock", content({ toolUse: { input: DATA } }, { toolResult: { content: [{ json: DATA }] } })],
  ["bedrock", content({ document: S3 }), "s3://b/o"],
  ["bedrock", content({ toolResult: { content: [{ image: S3 }] } }), "s3://b/o"],
  ["bedrock", { additionalModelRequestFields: { tools: DATA.tools } }, "web_search"],
  ["bedrock", { additionalModelRequestFields: { mcp_servers: [{}] } }, "mcp_servers"],
  ["bedrock", { model: "arn:aws:bedrock:us-east-1:1:prompt/P" }, '"prompt"'],
])("%s: %j is refused for %s", ([name, request, cause]) => {
  const reason = PROVIDERS.get(name)!.vet({ ...request }, { name, allow_tools: [], allow_urls: false });
  expect(reason).toEqual(cause && expect.stringContaining(cause));
});
