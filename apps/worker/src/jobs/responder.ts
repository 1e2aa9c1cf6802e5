import type { TranscriptMessage } from "@evalfarm/protocol";

/** One attempt's app, as a conversation meets it. */
export interface Responder {
  /** All messages so far, the app's tool calls included. */
  readonly transcript: TranscriptMessage[];
  /** What went to an attempt's stderr. */
  readonly notes: Iterable<string>;
  /**
   * Answers the user's next message, or at first the case's input.
   * @throws UserError if the app fails, which counts against it.
   */
  respond(this: void, message?: string): Promise<string>;
}
