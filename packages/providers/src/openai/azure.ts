import { DUMMY_KEY } from "../common/defaults.ts";
import type { Provider } from "../provider.ts";
import { openai } from "./openai.ts";

/** For a client that names none. It is the last dated version, which every model accepts. */
export const AZURE_API_VERSION = "2025-04-01-preview";

/**
 * Azure OpenAI. It leaves OPENAI_BASE_URL unset, with which JavaScript's `AzureOpenAI` would refuse to be given an
 * endpoint.
 */
export const azure: Provider = {
  ...openai,
  defaultBaseUrl: () => ({ unset: "AZURE_OPENAI_ENDPOINT" }),
  priceList: "azure",
  version: { path: "/openai/v1", addedBy: "sdk" },
  variables: {
    baseUrl: "AZURE_OPENAI_ENDPOINT",
    key: "AZURE_OPENAI_API_KEY",
    otherKey: { name: "AZURE_OPENAI_AD_TOKEN", header: "authorization" },
    inSandbox: (_, env) => ({
      AZURE_OPENAI_API_KEY: DUMMY_KEY,
      OPENAI_API_VERSION: env["OPENAI_API_VERSION"] || AZURE_API_VERSION,
    }),
  },
  keyHeader: "api-key",
  // Its models go by the names of the operator's deployments.
  suggestedModels: undefined,
  example: {
    ...openai.example,
    basePath: "",
    request: { path: "/openai/v1/chat/completions", headers: { "api-key": "{key}" } },
  },
};
