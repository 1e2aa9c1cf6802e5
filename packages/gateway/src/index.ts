export { withProfileRegion } from "./clouds/aws-region.ts";
export type { Fault } from "./failures.ts";
export { Gateway } from "./gateway.ts";
export { type NetworkPolicy, networkPolicyOf } from "./network/policy.ts";
export { gatewayUrlOf } from "./network/registries.ts";
export type { Session } from "./session.ts";
export { type Upstreams, chooseUpstreams, readUpstreams, upstreamsOf } from "./upstreams.ts";
