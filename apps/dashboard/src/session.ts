import type { Identity } from "@evalfarm/protocol";
import type { FarmApi } from "./api.ts";

/** Where the focus goes when another screen opens. */
export const TOP_ID = "top";

export interface UserSession {
  api: FarmApi;
  identity: Identity;
}
