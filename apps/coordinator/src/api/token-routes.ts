import {
  identitySchema,
  newTokenSchema,
  tokenListSchema,
  tokenRequestSchema,
  tokenSchema,
} from "@evalfarm/protocol";
import * as z from "zod";
import { forAdmins, forAnyToken } from "./access.ts";
import type { TypedApi, ApiServices } from "./services.ts";

export function tokenRoutes(api: TypedApi, { store: { tokens }, logger }: ApiServices): void {
  api.get(
    "/me",
    forAnyToken("Whose token this is", { response: { 200: identitySchema } }),
    ({ caller }) => caller,
  );

  api.get("/tokens", forAdmins("List the tokens", { response: { 200: tokenListSchema } }), async () => ({
    tokens: await tokens.listTokens(),
  }));

  api.post(
    "/tokens",
    forAdmins("Make a token", { body: tokenRequestSchema, response: { 200: newTokenSchema } }),
    async ({ caller, body }) => {
      const token = await tokens.createToken(body);
      logger.info({ by: caller.name, token: token.id, role: token.role }, "token created");
      return token;
    },
  );

  api.delete(
    "/tokens/:id",
    forAdmins("Revoke a token", { params: z.object({ id: z.string() }), response: { 200: tokenSchema } }),
    async ({ caller, params }) => {
      const token = await tokens.revokeToken(params.id);
      logger.info({ by: caller.name, token: token.id }, "token revoked");
      return token;
    },
  );
}
