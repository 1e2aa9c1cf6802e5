import type { ServerResponse } from "node:http";
import { LIMITS, describeExcess, excessInJson, formatBytes, isRecord, parseJson } from "@evalfarm/util";
import { type EventSourceMessage, createParser } from "eventsource-parser";
import type { Dispatcher } from "undici";
import { CHARS_PER_TOKEN, type CallRequest } from "./call-request.ts";
import { type Answer, type Tokens, recordIn, recordsIn, textIn } from "./dialects/dialect.ts";
import { type Failure, type Headers, type Objection, bookError, lostConnection, quoted } from "./failures.ts";
import { type ProviderError, errorPartOf, readError } from "./provider-error.ts";

/** The others tell of the operator's account. */
const PASSED_HEADERS = ["content-type", "request-id", "x-request-id"];
/** A local server's key may be a plain word, such as "ollama", which an answer may rightly hold. */
const SHORTEST_SECRET = 12;

const KEEP_ALIVE_EVENTS: ReadonlySet<unknown> = new Set(["ping", "keepalive"]);

const CUT_OFF: Failure = { kind: "transient", message: "cut its stream off" };

/** How one try ended. */
export interface Outcome {
  /** Null where the provider turned the request away. */
  billed: { tokens: Tokens; estimated: boolean } | null;
  answer: Answer | null;
  objection?: Objection;
  /** Whether the server objects to the `max_tokens` that the gateway added. Nothing was passed on. */
  rejectsAddedLimit?: boolean;
  failure: Failure | null;
}

function headersOf(headers: Headers): Record<string, string> {
  const passed = PASSED_HEADERS.filter((name) => typeof headers[name] === "string");
  return Object.fromEntries(passed.map((name) => [name, textIn(headers[name])]));
}

function withoutKey(text: string, { route }: CallRequest, isError = false): string {
  const { key } = route.upstream;
  return key && (isError || key.length >= SHORTEST_SECRET) ? text.replaceAll(key, "[key]") : text;
}

async function* textOf(body: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > LIMITS.replyBytes) throw new Error(`its reply is over ${formatBytes(LIMITS.replyBytes)}`);
    yield decoder.decode(chunk, { stream: true });
  }
}

/** For want of a final count: the input as far as it was reported, and the output by its length. */
function billFor({ expected }: CallRequest, answer: Answer, isCounted: boolean): Outcome["billed"] {
  if (answer.tokens && isCounted) return { tokens: answer.tokens, estimated: false };
  const { content, choices, output, output_text } = recordIn(answer.content);
  const written = JSON.stringify(output_text ?? content ?? choices ?? output ?? "").length;
  const seen = Math.max(answer.tokens?.output ?? 0, Math.ceil(written / CHARS_PER_TOKEN));
  return {
    tokens: { ...(answer.tokens ?? expected), output: Math.min(seen, expected.output) },
    estimated: true,
  };
}

/** The provider may have done all the work, and nothing says how much that was. */
export function unheard({ expected }: CallRequest, failure: Failure): Outcome {
  return { billed: { tokens: expected, estimated: true }, answer: null, failure };
}

/** One that is past a limit would be so again, and paid for again. */
function unreadable(part: "reply" | "event", text: string): Failure {
  const excess = excessInJson(text);
  return excess
    ? { kind: "permanent", message: `sent JSON that ${describeExcess(excess)}` }
    : { kind: "transient", message: `sent a malformed ${part}${quoted(text)}` };
}

/** A router may fail after the model has done some work, and then reports that work beside the error. */
function showsWork({ tokens, content }: Answer, { status }: ProviderError): boolean {
  const { choices, output } = recordIn(content);
  const parts = recordsIn(choices ?? output);
  if (tokens || parts.length === 0) return tokens !== null;
  return status === undefined || /"(?:content|text|arguments)":"[^"]/.test(JSON.stringify(parts));
}

async function readWhole(
  call: CallRequest,
  reply: Dispatcher.ResponseData,
  response: ServerResponse,
): Promise<Outcome> {
  const { statusCode: status, headers } = reply;
  const isError = status >= 300;
  let text = "";
  try {
    for await (const part of textOf(reply.body)) text += part;
  } catch (error) {
    if (!isError) return unheard(call, lostConnection(error));
  }
  text = withoutKey(text, call, isError);
  const passOn = (): void => void response.writeHead(status, headersOf(headers)).end(text);
  const body = parseJson(text);
  const { dialect, isFree } = call.route;
  // Some servers list their models in a bare array.
  const answer = isRecord(body) || (isFree && Array.isArray(body)) ? dialect.whole(recordIn(body)) : null;
  if (isError || errorPartOf(body)) {
    const error = readError(body, text);
    const booked = bookError(error, reply, call);
    if (!booked.failure && call.addsLimit && status < 500 && isError && text.includes("max_tokens")) {
      return { billed: null, answer: null, failure: null, rejectsAddedLimit: true };
    }
    if (!booked.failure) passOn();
    const isBilled = !isError && answer && showsWork(answer, error);
    return {
      billed: isBilled ? billFor(call, answer, true) : null,
      answer: isBilled ? answer : null,
      ...booked,
    };
  }
  if (!answer) return unheard(call, unreadable("reply", text));
  passOn();
  return { billed: billFor(call, answer, true), answer, failure: null };
}

function serialise({ event, id, data }: EventSourceMessage): string {
  const fields = [
    ...(event === undefined ? [] : [`event: ${event}`]),
    ...(id === undefined ? [] : [`id: ${id}`]),
    ...data.split("\n").map((line) => `data: ${line}`),
  ];
  return `${fields.join("\n")}\n\n`;
}

/** Passes each event on as it comes. Nothing is sent before the first, so that a stream that opens with an error can be tried again. */
async function relayStream(
  call: CallRequest,
  reply: Dispatcher.ResponseData,
  response: ServerResponse,
  onProgress: () => void,
): Promise<Outcome> {
  const reader = call.route.dialect.stream();
  // Events that came together go on together.
  let unsent = "";
  const send = (text: string): void => {
    if (!response.headersSent) response.writeHead(reply.statusCode, headersOf(reply.headers));
    unsent += text;
  };
  const flush = (): void => {
    if (unsent !== "") response.write(unsent);
    unsent = "";
  };
  const ending = (failure: Failure | null, last = ""): Outcome => {
    if (failure) flush();
    else {
      send(last);
      response.end(unsent);
    }
    const answer = reader.answer();
    return { billed: billFor(call, answer, reader.isCounted), answer, failure };
  };
  const events: EventSourceMessage[] = [];
  const parser = createParser({
    onEvent: (event) => events.push({ ...event, data: withoutKey(event.data, call) }),
    // These keep a slow call's connection open.
    onComment: () => response.headersSent && send(":\n\n"),
  });
  try {
    for await (const part of textOf(reply.body.iterator({ destroyOnReturn: false }))) {
      parser.feed(part);
      for (const event of events.splice(0)) {
        if (event.data === "[DONE]") return ending(reader.isWhole ? null : CUT_OFF, serialise(event));
        const data = event.data === "" ? {} : parseJson(event.data);
        if (!isRecord(data)) {
          return ending(unreadable("event", event.data));
        }
        const signal = reader.read(data);
        if (errorPartOf(data)) {
          const booked = bookError(readError(data, ""), reply, call);
          const hasBegun = response.headersSent;
          if (booked.failure && !hasBegun) return { billed: null, answer: null, ...booked };
          const outcome = ending(booked.failure, serialise(event));
          return { ...outcome, ...booked, billed: hasBegun ? outcome.billed : null };
        }
        if (signal === "end") return ending(null, serialise(event));
        if (event.data !== "" && !KEEP_ALIVE_EVENTS.has(data["type"])) onProgress();
        if (signal === "more" || !call.hidesUsage) send(serialise(event));
      }
      flush();
    }
    return ending(reader.isWhole ? null : CUT_OFF);
  } catch (error) {
    return ending(lostConnection(error));
  } finally {
    // Read to its end, the connection serves the next call.
    reply.body.on("error", () => {}).resume();
  }
}

/** @param onProgress is called for each event of a stream that adds to the answer. */
export function relayReply(
  call: CallRequest,
  reply: Dispatcher.ResponseData,
  response: ServerResponse,
  onProgress: () => void,
): Promise<Outcome> {
  const isStream =
    reply.statusCode < 300 && textIn(reply.headers["content-type"]).startsWith("text/event-stream");
  return isStream ? relayStream(call, reply, response, onProgress) : readWhole(call, reply, response);
}

/** In a form from which the SDKs of both APIs take the message, and which they do not retry. */
export function sendError(response: ServerResponse, status: number, message: string): void {
  if (response.headersSent) return void response.destroy();
  const type = status === 403 ? "permission_error" : status < 500 ? "invalid_request_error" : "api_error";
  response
    .writeHead(status, { "content-type": "application/json", "x-should-retry": "false" })
    .end(JSON.stringify({ type: "error", error: { type, message } }));
}
