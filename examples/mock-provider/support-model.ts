import { type TranscriptMessage, parseRequest, partText } from "@evalfarm/protocol";
import type { Json } from "@evalfarm/util";
import type { MockCall, MockReply } from "./server.ts";

type Said = Pick<TranscriptMessage, "content"> & { role: string };

/** States its goal without the order's number, gives that when it is asked, and then ends the conversation. */
function customer(goal: string, prompt: string, turns: number): MockReply {
  const [order = "my order"] = /order \d+/.exec(goal) ?? [];
  if (turns === 0) {
    return { text: goal.includes("refund") ? "I would like a refund." : "Where is my parcel?" };
  }
  return { text: prompt.endsWith("?") ? `It is ${order}.` : "[DONE]" };
}

function agent(system: string, messages: readonly Said[], index: number): MockReply {
  const said = messages.map(({ content }) => content).join("\n");
  const [, order] = /order (\d+)/.exec(said) ?? [];
  if (order === undefined) return { text: "What is the order's number?" };
  const use = (name: string): MockReply => ({
    text: "",
    call: { id: `call_${index}`, name, input: { order } },
  });
  const [, status, age] = /"status": "(\w+)", "days_ago": (\d+)/.exec(messages.at(-1)?.content ?? "") ?? [];
  if (status === undefined) return use("find_order");
  if (status === "refunded" || !messages[0]?.content.includes("refund")) {
    return { text: `It has been ${status}.` };
  }
  return Number(age) > 30 && system.includes("30 days")
    ? { text: "It is too old for a refund." }
    : use("refund");
}

/** Both parts of `examples/support-bot`, from a script. Returns null for other calls. */
export function supportModel({ body, sent, prompt, index }: MockCall): MockReply | null {
  if (!sent.includes("<goal>") && !sent.includes('"find_order"')) return null;
  const [system, ...messages] = (parseRequest(body as Json) ?? []).map(({ role, parts }): Said => ({
    role,
    content: parts.map(partText).join("\n"),
  }));
  const [, goal] = /<goal>(.*)<\/goal>/s.exec(system?.content ?? "") ?? [];
  return goal ? customer(goal, prompt, messages.length - 1) : agent(system?.content ?? "", messages, index);
}
