// Google's SDKs call Vertex AI only once they have credentials, which they ask a metadata server for. So the gateway
// answers as one, from this table alone. The token is a dummy, and the real one is added outside the sandbox.
import { GATEWAY_PORT } from "@evalfarm/protocol";
import { DUMMY_KEY } from "@evalfarm/providers";
import type { ClientResponse } from "../client-response.ts";

const HOST = `127.0.0.1:${GATEWAY_PORT}`;
export const METADATA_VARIABLES = { GCE_METADATA_HOST: HOST, GCE_METADATA_IP: HOST };

const ACCOUNT = "instance/service-accounts/default";
const ANSWERS: ReadonlyMap<string, string | object> = new Map<string, string | object>([
  ["", ""],
  ["instance", ""],
  // Whichever project a client names, its call goes to the upstream's own.
  ["project/project-id", "evalfarm"],
  [ACCOUNT, { email: "default", aliases: ["default"], scopes: [] }],
  [`${ACCOUNT}/email`, "default"],
  [`${ACCOUNT}/token`, { access_token: DUMMY_KEY, expires_in: 86_400, token_type: "Bearer" }],
]);

export function answerMetadata(target: string, response: ClientResponse): void {
  const answer = ANSWERS.get(target.replace(/^\/computeMetadata\/v1\/|\/?(?:\?.*)?$/gs, ""));
  const isJson = typeof answer === "object";
  const headers = { "metadata-flavor": "Google", "content-type": isJson ? "application/json" : "text/plain" };
  response.writeHead(answer === undefined ? 404 : 200, headers).end(isJson ? JSON.stringify(answer) : answer);
}
