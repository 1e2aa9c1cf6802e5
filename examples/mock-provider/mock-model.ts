import { embeddingModel } from "./embeddings.ts";
import { judgeModel } from "./judge-model.ts";
import type { MockCall, MockReply } from "./server.ts";
import { supportModel } from "./support-model.ts";
import { ticketModel } from "./ticket-model.ts";

/** The model behind `npm run mock`. */
export function mockModel(call: MockCall): MockReply {
  return embeddingModel(call) ?? judgeModel(call) ?? supportModel(call) ?? ticketModel(call);
}
