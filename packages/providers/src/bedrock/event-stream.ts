import { isRecord, parseJson } from "@evalfarm/util";
import type { EventStreamCodec } from "@smithy/core/event-streams";
import { textIn } from "../fields.ts";
import type { StreamFrame, StreamFraming } from "../provider.ts";

/** A message starts with its length. */
const LENGTH_BYTES = 4;

/** Each event is read as `{ [its type]: payload }`, except that a `chunk` is the model's own event in base64. */
function frameOf(codec: EventStreamCodec, bytes: Buffer, redact: (text: string) => string): StreamFrame {
  const { headers, body } = codec.decode(bytes);
  const header = (name: string): string => redact(textIn(headers[`:${name}`]?.value));
  const sent = Buffer.from(body).toString();
  let text = redact(sent);
  const payload = parseJson(text || "{}");
  if (!isRecord(payload)) return { kind: "malformed", text };
  let data: unknown = { [header("event-type")]: payload };
  if (header("message-type") !== "event") {
    const type = header("exception-type") || header("error-code");
    data = { error: { message: header("error-message"), ...payload, type } };
  } else if (header("event-type") === "chunk") {
    const written = Buffer.from(textIn(payload["bytes"]), "base64").toString();
    const inner = redact(written);
    if (inner !== written) text = JSON.stringify({ bytes: Buffer.from(inner).toString("base64") });
    data = parseJson(inner);
  }
  if (!isRecord(data)) return { kind: "malformed", text };
  const wire = text === sent ? bytes : codec.encode({ headers, body: Buffer.from(text) });
  return { kind: "event", data, isKeepAlive: data["type"] === "ping", wire };
}

/** AWS's binary event stream. A message whose checksum is wrong throws. */
export const EVENT_STREAM: StreamFraming = {
  contentType: "application/vnd.amazon.eventstream",
  async decoder(redact) {
    const { EventStreamCodec } = await import("@smithy/core/event-streams");
    const codec = new EventStreamCodec(
      (bytes: Uint8Array) => Buffer.from(bytes).toString(),
      (text) => Buffer.from(text),
    );
    let chunks: Uint8Array[] = [];
    let missing = LENGTH_BYTES;
    return function* (chunk) {
      chunks.push(chunk);
      // Joined only once they complete a message, so that a long one is not copied for each chunk.
      if ((missing -= chunk.length) > 0) return;
      for (let unread = Buffer.concat(chunks); ;) {
        const length = unread.length < LENGTH_BYTES ? LENGTH_BYTES : unread.readUInt32BE();
        [chunks, missing] = [[unread], length - unread.length];
        if (missing > 0) return;
        yield frameOf(codec, unread.subarray(0, length), redact);
        unread = unread.subarray(length);
      }
    };
  },
};
