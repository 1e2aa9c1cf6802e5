export * from "./chat-model.ts";
export { PROVIDER_DEFAULTS } from "./common/defaults.ts";
export { freeEndpoint, genericEndpoint } from "./common/generic-endpoint.ts";
export * from "./fields.ts";
export * from "./find-endpoint.ts";
export { operatorFileSchema } from "./operator-schema.ts";
export type * from "./provider.ts";
export { PROVIDERS } from "./registry.ts";
export * from "./tokens.ts";
