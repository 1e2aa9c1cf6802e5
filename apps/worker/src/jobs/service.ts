import { openingOf, serviceRequest, valueAt } from "@evalfarm/formats";
import type { Session } from "@evalfarm/gateway";
import { type DirectRunJob, SERVICE_API, type ServiceApp, fillPlaceholders } from "@evalfarm/protocol";
import { type Json, UserError, asText, isRecord, listSome, parseJson, truncate } from "@evalfarm/util";
import type { JobServices } from "./command.ts";
import { CallFault } from "./metering.ts";
import type { Responder } from "./responder.ts";

function quoted(body: string): string {
  return JSON.stringify(truncate(body.trim(), 300));
}

/** @throws UserError that says where the path ends, and what the reply has there. */
function outputAt(path: string, body: string): string {
  const reply = parseJson(body);
  const found = valueAt(reply, path) as Json | undefined;
  if (found !== undefined) return asText(found);
  const lead = `the reply has no "${path}", which run.output names`;
  if (reply === undefined) throw new UserError(`${lead}. It is not JSON: ${quoted(body)}`);
  const keys = path.split(".");
  const depth = keys.findIndex(
    (_, index) => valueAt(reply, keys.slice(0, index + 1).join(".")) === undefined,
  );
  const reached = keys.slice(0, depth).join(".");
  const parent = (depth === 0 ? reply : valueAt(reply, reached)) as Json;
  const has = isRecord(parent)
    ? `has the keys: ${listSome(Object.keys(parent), 20) || "none"}`
    : `is ${truncate(JSON.stringify(parent), 200)}`;
  throw new UserError(`${lead}. ${depth === 0 ? "It" : `Its "${reached}"`} ${has}`);
}

/** A deployed endpoint as the app. */
export function serviceResponder(
  app: ServiceApp,
  { values }: DirectRunJob,
  input: Json,
  session: Session,
  { gateway, execution }: JobServices,
): Responder {
  const [name = "", output = ""] = fillPlaceholders([app.service, app.output ?? ""], values);
  const { api } = gateway.endpointOf(name);
  if (api !== SERVICE_API) {
    const message = `run.service needs an upstream with api = "${SERVICE_API}", and "${name}" has "${api}". For a model, write run = { model = "…", upstream = "${name}" }`;
    throw new CallFault({ outcome: "halt", message }, null);
  }
  const transcript = openingOf(input);
  return {
    transcript,
    notes: [],
    async respond(message) {
      if (message !== undefined) transcript.push({ role: "user", content: message });
      // A job that is tried again must not continue the earlier try's conversation.
      const given = {
        input,
        message: message ?? input,
        messages: transcript,
        session: execution,
        variant: values,
      };
      const { path, body: sent, ...request } = serviceRequest(app, given);
      const reply = await session.send({ url: `/${name}${path}`, ...request }, sent);
      const [status, body] = [reply.status, reply.body.toString()];
      if (status >= 300) {
        throw new UserError(
          `the service answered ${request.method} ${truncate(path, 200)} with ${status}: ${quoted(body)}`,
        );
      }
      const content = output === "" ? body : outputAt(output, body);
      transcript.push({ role: "assistant", content });
      return content;
    },
  };
}
