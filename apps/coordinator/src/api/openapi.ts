import swagger from "@fastify/swagger";
import type { FastifyInstance } from "fastify";
import { jsonSchemaTransform, jsonSchemaTransformObject } from "fastify-type-provider-zod";
import { forAnyone } from "./access.ts";

/** Serves the OpenAPI document. Call it before adding routes, as it collects their schemas and access rules. */
export async function describeApi(api: FastifyInstance): Promise<void> {
  await api.register(swagger, {
    openapi: {
      openapi: "3.1.0",
      info: { title: "evalfarm", version: "1", description: "A refusal is a JSON object with a `message`." },
      components: { securitySchemes: { token: { type: "http", scheme: "bearer" } } },
    },
    transformObject: jsonSchemaTransformObject,
    transform(input) {
      const { roles = [], ownRunsOnly } = input.route.config?.access ?? {};
      const { schema, url } = jsonSchemaTransform(input);
      if (roles === "no token needed") return { url, schema: { ...schema, security: [] } };
      const description = `Roles: ${["admin", ...roles].join(", ")}${ownRunsOnly ? ", on their own runs" : ""}.`;
      return { url, schema: { ...schema, description, security: [{ token: [] }] } };
    },
  });
  api.get("/v1/openapi.json", forAnyone("This document"), () => api.swagger());
}
