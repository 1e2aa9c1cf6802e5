import {
  identitySchema,
  newTokenSchema,
  tokenListSchema,
  tokenRequestSchema,
  tokenSchema,
} from "@evalfarm/protocol";
import * as z from "zod";
import { ANY_TOKEN } from "./access.ts";
import type { Api, ApiParts } from "./parts.ts";

export function tokenRoutes(api: Api, { store: { tokens }, logger }: ApiParts): void {
  api.get(
    "/me",
    { config: ANY_TOKEN, schema: { summary: "Whose token this is", response: { 200: identitySchema } } },
    ({ caller }) => caller,
  );

  api.get("/tokens", { schema: { summary: "List the tokens", response: { 200: tokenListSchema } } }, () => ({
    tokens: tokens.listTokens(),
  }));

  api.post(
    "/tokens",
    { schema: { summary: "Make a token", body: tokenRequestSchema, response: { 200: newTokenSchema } } },
    ({ caller, body }) => {
      const token = tokens.createToken(body);
      logger.info({ by: caller.name, token: token.id, role: token.role }, "token created");
      return token;
    },
  );

  api.delete(
    "/tokens/:id",
    {
      schema: {
        summary: "Revoke a token",
        params: z.object({ id: z.string() }),
        response: { 200: tokenSchema },
      },
    },
    ({ caller, params }) => {
      const token = tokens.revokeToken(params.id);
      logger.info({ by: caller.name, token: token.id }, "token revoked");
      return token;
    },
  );
}
