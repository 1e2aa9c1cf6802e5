// Azure serves OpenAI's API under /openai/v1, and by dated versions under /openai/deployments/NAME.
import { AZURE_API_VERSION, type JsonObject, textIn } from "@evalfarm/providers";
import { type Translation, segmentOf, withPath } from "./translation.ts";

const AZURE_HOST = /\.(?:azure\.(?:com|us|cn)|azure-api\.net)$/;
const DEPLOYMENT = /^\/deployments\/[^/]+/;
const BY_DEPLOYMENT = /^\/(?:(?:chat\/)?completions|embeddings)$/;

/** Whether an upstream with OpenAI's API is Azure's, whose models go by the names of their deployments. */
export function looksLikeAzure(url: URL, keyHeader: string): boolean {
  return (
    keyHeader === "api-key" ||
    AZURE_HOST.test(url.hostname) ||
    url.searchParams.has("api-version") ||
    url.pathname.includes("/openai/deployments/")
  );
}

/** Lets both of OpenAI's clients, the plain one and Azure's, call any upstream that has the API. */
export function translateDeployment(
  { url: base, cloud }: { url: URL; cloud?: string },
  { path, query, model: named }: { path: string; query: string; model?: string },
  given: JsonObject,
): Translation | undefined {
  if (cloud !== "azure" && named === undefined) return undefined;
  const root = base.pathname.replace(/\/$/, "");
  const operation = path.replace(DEPLOYMENT, "");
  // The body's model is what other servers read, so it must be the one that is metered.
  const body = named === undefined ? given : { ...given, model: named };
  const model = textIn(body["model"]);
  const isPinned = root.includes("/deployments/");
  const wantsDeployment = named !== undefined || (root.endsWith("/openai") && BY_DEPLOYMENT.test(path));
  const url =
    cloud === "azure" && !isPinned && wantsDeployment && model
      ? withPath(
          base,
          `${root.replace(/\/openai(?:\/v1)?$/, "")}/openai/deployments/${segmentOf(model)}${operation}`,
        )
      : withPath(base, root + operation);
  if (cloud === "azure" && /\/openai\/(?!v1\/)/.test(url.pathname)) {
    // The v1 API's own versions are not dates.
    const versions = [base.searchParams, new URLSearchParams(query)].map(
      (params) => params.get("api-version") ?? "",
    );
    url.searchParams.set("api-version", versions.find((version) => /^\d/.test(version)) ?? AZURE_API_VERSION);
  }
  return { url, body };
}
