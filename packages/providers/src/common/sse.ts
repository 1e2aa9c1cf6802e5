import { isRecord, parseJson } from "@evalfarm/util";
import { type EventSourceMessage, createParser } from "eventsource-parser";
import type { StreamFrame, StreamFraming } from "../provider.ts";

const KEEP_ALIVE_TYPES: ReadonlySet<unknown> = new Set(["ping", "keepalive"]);

function frameOf({ event, id }: EventSourceMessage, text: string): StreamFrame {
  const head = (event === undefined ? "" : `event: ${event}\n`) + (id === undefined ? "" : `id: ${id}\n`);
  const wire = Buffer.from(`${head}data: ${text.replaceAll("\n", "\ndata: ")}\n\n`);
  if (text === "[DONE]") return { kind: "done", wire };
  const data = text === "" ? {} : parseJson(text);
  if (!isRecord(data)) return { kind: "malformed", text };
  return { kind: "event", data, isKeepAlive: text === "" || KEEP_ALIVE_TYPES.has(data["type"]), wire };
}

/** Server-sent events with a JSON object in each. */
export const SSE: StreamFraming = {
  contentType: "text/event-stream",
  decoder(redact) {
    const utf8 = new TextDecoder();
    const frames: StreamFrame[] = [];
    const parser = createParser({
      onEvent: (message) => frames.push(frameOf(message, redact(message.data))),
      onComment: () => frames.push({ kind: "comment", wire: Buffer.from(":\n\n") }),
    });
    return Promise.resolve((chunk) => {
      parser.feed(utf8.decode(chunk, { stream: true }));
      return frames.splice(0);
    });
  },
};
