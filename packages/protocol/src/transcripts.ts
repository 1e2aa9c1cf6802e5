import { type Json, asText, fairShare, truncate } from "@evalfarm/util";

/** One message of an app's conversation, in the shape that graders get whatever the provider. */
export type TranscriptMessage = {
  role: "system" | "user" | "assistant" | "tool";
  /** The message's text, or a tool's result. */
  content: string;
  tool_calls?: { id: string | null; name: string; arguments: Json }[];
  /** For a tool's result: the call that it answers. */
  tool_call_id?: string;
};

/** Rather than cut messages to less than this, leave some out. */
const MIN_MESSAGE_CHARS = 150;

/** Fits a conversation's texts into about `maxChars`. The longest are cut first, and then its middle is left out. */
export function shortenConversation(
  messages: readonly TranscriptMessage[],
  maxChars: number,
): TranscriptMessage[] {
  const lengthsOf = ({ content, tool_calls = [] }: TranscriptMessage): number[] => [
    content.length,
    ...tool_calls.map((call) => asText(call.arguments).length),
  ];
  let kept = messages;
  const shareOf = (): number => fairShare(kept.flatMap(lengthsOf), maxChars);
  for (let each = messages.length >> 1; each > 1 && shareOf() < MIN_MESSAGE_CHARS;) {
    each = Math.floor(each * 0.8);
    const gap = { role: "system", content: `[${messages.length - 2 * each} messages left out]` } as const;
    kept = [...messages.slice(0, each), gap, ...messages.slice(-each)];
  }
  const share = shareOf();
  const cut = (text: string): string => truncate(text, share, "… [cut]");
  return kept.map(({ content, tool_calls, ...rest }) => ({
    ...rest,
    content: cut(content),
    ...(tool_calls && {
      tool_calls: tool_calls.map((call) =>
        asText(call.arguments).length > share ? { ...call, arguments: cut(asText(call.arguments)) } : call,
      ),
    }),
  }));
}
