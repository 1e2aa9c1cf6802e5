import { type TranscriptEntry, transcriptEntries } from "@evalfarm/graders/transcript";
import { type MessagePart, type ModelCall, REPEATED_IMAGE, splitImages } from "@evalfarm/protocol";
import type { Json } from "@evalfarm/util";
import type { Trace } from "../../pages/page.ts";

// Groups the entries that graders read into turns, with what graders do not get: reasoning and images.

export interface TurnPart extends Pick<TranscriptEntry, "part" | "call"> {
  /** For a tool call. */
  result?: MessagePart;
}

export interface Turn {
  role: TranscriptEntry["role"];
  /** The role, or another name that the app gave to the speaker. */
  speaker: string;
  parts: TurnPart[];
}

const API_ROLES = /^(?:system|developer|user|human|assistant|tool|function)$/;

/** The images anywhere in a value, as data URLs. */
export function imagesIn(value: unknown): string[] {
  return splitImages(JSON.stringify(value ?? null)).images;
}

function readPart(part: MessagePart): string {
  if (part.kind === "tool_call") return part.name;
  // An image is known by its data alone, since an app may move a cache mark from block to block.
  return part.kind === "other"
    ? imagesIn(part.value).join() || JSON.stringify(part.value ?? null)
    : part.text;
}

function withoutRepeatedImages(part: MessagePart): string {
  const text = readPart(part);
  return part.kind === "other" && text.includes(REPEATED_IMAGE) ? "" : text;
}

/** Puts each tool result under its call. Gemini's calls may have no ids, and are then answered in order. */
function turnsOf(entries: readonly TranscriptEntry[]): Turn[] {
  const turns: Turn[] = [];
  const waiting = new Map<string | null, TurnPart[]>();
  for (const [index, { role, part, call, answers = null, source }] of entries.entries()) {
    const asked = role === "tool" && (waiting.get(answers)?.shift() ?? waiting.get(null)?.shift());
    if (asked) {
      asked.result = part;
      continue;
    }
    const previous = entries[index - 1];
    // The Responses API sends the reasoning before a reply as an item of its own.
    const continues =
      previous?.role === role && (previous.source === source || previous.part.kind === "reasoning");
    if (!continues || turns.at(-1)?.role !== role) {
      turns.push({
        role,
        speaker: API_ROLES.test(source.role ?? role) ? role : (source.role ?? role),
        parts: [],
      });
      // A call that was not answered before the next turn cannot be told apart by its place.
      if (role !== "tool") waiting.delete(null);
    }
    const own = { part, call };
    turns.at(-1)?.parts.push(own);
    if (call && !waiting.get(call.id)?.push(own)) waiting.set(call.id, [own]);
  }
  return turns;
}

export function exchangeOf(call: ModelCall): Turn[] {
  return turnsOf(transcriptEntries(null, [call], readPart));
}

/** The lines that were said and the tools that were called, which every API carries unchanged. */
function linesOf(entries: readonly TranscriptEntry[]): string[] {
  return entries.flatMap(({ role, text, call, part }) =>
    role === "tool" || part.kind === "other"
      ? []
      : (call?.name ?? text).split("\n").flatMap((line) => line.trim() || []),
  );
}

/**
 * The conversation of an attempt. The app's model calls tell it best, since they have its reasoning and images. But if
 * the app reported things that no call has, that report comes first, and the calls' conversation is `behind` it.
 */
export function conversationsOf(trace: Pick<Trace, "transcript" | "calls">): {
  main: Turn[];
  behind: Turn[];
} {
  const entriesIn = (reported: Json, calls: ModelCall[]): TranscriptEntry[] =>
    transcriptEntries(reported, calls, withoutRepeatedImages);
  const reported = entriesIn(trace.transcript, []);
  const called = entriesIn(
    null,
    trace.calls.filter(({ by }) => by === "app"),
  );
  const known = new Set(linesOf(called));
  return called.length > 0 && linesOf(reported).every((line) => known.has(line))
    ? { main: turnsOf(called), behind: [] }
    : { main: turnsOf(reported), behind: turnsOf(called) };
}
