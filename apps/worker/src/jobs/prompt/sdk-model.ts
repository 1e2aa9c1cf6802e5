import type { LanguageModelV3CallOptions, LanguageModelV3Content, SharedV3Warning } from "@ai-sdk/provider";
import type { Gateway, Session } from "@evalfarm/gateway";
import { type PromptApp, parseReply } from "@evalfarm/protocol";
import { type Json, UserError, asText, isRecord, messageOf, parseJson, truncate } from "@evalfarm/util";
import { CallFault } from "../metering.ts";
import { LANGUAGE_MODELS } from "./language-models.ts";

interface SdkReply {
  content: readonly LanguageModelV3Content[];
  wasCutOff: boolean;
  /** Such as of a setting that the model does not take. */
  warnings: string[];
}

/** @throws UserError if the request cannot be made, or is refused. */
type SdkModel = (request: LanguageModelV3CallOptions) => Promise<SdkReply>;

function describeWarning(warning: SharedV3Warning): string {
  if (warning.type === "other") return warning.message;
  return warning.details ?? `${warning.feature} is not supported`;
}

/** Reads a reply that the gateway accepted and the SDK did not, as from a server that copies an API loosely. */
function looseContent(body: string): LanguageModelV3Content[] | undefined {
  return parseReply((parseJson(body) ?? null) as Json)?.[0]
    ?.flatMap(({ parts }) => parts)
    .flatMap((part): LanguageModelV3Content | [] => {
      if (part.kind === "text") return { type: "text", text: part.text };
      if (part.kind !== "tool_call") return [];
      const input = asText((part.arguments ?? {}) as Json);
      return { type: "tool-call", toolCallId: part.id ?? "", toolName: part.name, input };
    });
}

/** A response with only the reader that the SDK uses. A real `ReadableStream` costs a twentieth of an attempt's time. */
function wholeResponse(body: Buffer, status: number): Response {
  const unread = [body];
  const reader = {
    read: () => Promise.resolve({ done: unread.length === 0, value: unread.pop() }),
    cancel() {},
    releaseLock() {},
  };
  return Object.defineProperty(new Response(null, { status }), "body", {
    value: { getReader: () => reader },
  });
}

/** The SDK's `fetch`. It reaches the session alone, whatever the URL's host. */
function fetchThrough(session: Session): typeof fetch {
  return async (url, init) => {
    const { pathname, search } = new URL(url as string);
    const headers = init?.headers as Record<string, string>;
    const { status, body } = await session.send(
      { method: "POST", url: pathname + search, headers },
      init?.body as string,
    );
    return wholeResponse(body, status);
  };
}

/** A model behind the gateway, spoken to through the AI SDK. */
export async function connectSdkModel(
  {
    model: name,
    upstream,
    effort,
    max_tokens,
  }: Pick<PromptApp, "model" | "upstream" | "effort" | "max_tokens">,
  session: Session,
  gateway: Gateway,
  schema?: Json,
): Promise<SdkModel> {
  const { api, url } = gateway.endpointOf(upstream);
  const connect = LANGUAGE_MODELS[api];
  if (!connect) {
    const message = `the upstream "${upstream}" cannot run a prompt, since its api is "${api}"`;
    throw new CallFault({ outcome: "halt", message }, null);
  }
  const [fetch, maxTokens] = [fetchThrough(session), max_tokens as number | undefined];
  const { model, options } = await connect({ url, fetch, model: name, effort, maxTokens, schema });

  return async (request) => {
    try {
      const { content, warnings, finishReason } = await model.doGenerate({ ...request, ...options });
      return {
        content,
        wasCutOff: finishReason.unified === "length",
        warnings: warnings.map(describeWarning),
      };
    } catch (error) {
      const { statusCode, responseBody }: Record<string, unknown> = isRecord(error) ? error : {};
      const content = statusCode === 200 && looseContent(String(responseBody));
      if (content) return { content, wasCutOff: false, warnings: [] };
      if (statusCode === 200) {
        const message = `the reply of "${upstream}" could not be read: ${truncate(String(responseBody), 200)}`;
        throw new CallFault({ outcome: "error", message }, null);
      }
      if (typeof statusCode === "number") {
        const reason = truncate(messageOf(error) || String(responseBody), 500);
        throw new UserError(`the call to ${name} was refused with ${statusCode}: ${reason}`);
      }
      const isEffort = effort && isRecord(error) && error["argument"] === "providerOptions";
      const reason = isEffort ? `its API has no effort "${effort}"` : messageOf(error);
      throw new UserError(`the call to ${name} could not be made: ${reason}`);
    }
  };
}
