import { type MessagePart, replaceInlineFiles } from "@evalfarm/protocol";
import { isRecord, parseJson } from "@evalfarm/util";
import type { JSX } from "preact";
import { readable } from "../../trace-text.ts";
import { Collapsible } from "../parts/basics.tsx";
import { LongText } from "../parts/long-text.tsx";
import { usePages } from "../parts/pager.tsx";
import { Content, Images } from "./content.tsx";
import { type Turn, type TurnPart, imagesIn } from "./conversation.ts";

const TURNS_PER_PAGE = 50;
/** Longer reasoning, or a longer system prompt, starts closed. */
const OPEN_CHARS = 1500;
const MAX_FIELDS = 30;

function Plain({ value }: { value: unknown }): JSX.Element {
  return <LongText text={replaceInlineFiles(readable(value))} />;
}

/** Each field on its own, so that a script or a file's content has its line breaks and no escapes. */
function Fields({ given }: { given: unknown }): JSX.Element {
  if (!isRecord(given) || Object.keys(given).length > MAX_FIELDS) return <Plain value={given} />;
  return (
    <dl>
      {Object.entries(given).map(([name, value]) => (
        <div>
          <dt>{name}</dt>
          <dd>
            <Plain value={value} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

function ToolResult({ part }: { part: Extract<MessagePart, { kind: "tool_result" }> }): JSX.Element {
  // Parsing would round a long number, such as an id.
  const isJson = /^[[{]/.test(part.text) && !/\d{16}/.test(part.text);
  return (
    <div class={part.isError ? "result bad" : "result"}>
      <div class="kind">{part.isError ? "tool error" : "tool result"}</div>
      <Fields given={(isJson && parseJson(part.text)) || part.text} />
      <Images urls={imagesIn(part.value)} />
    </div>
  );
}

function PartView({ part, call, result, role }: TurnPart & Pick<Turn, "role">): JSX.Element {
  switch (part.kind) {
    case "tool_call":
      return (
        <div class="tool-call">
          <div class="kind">
            tool call: <b class="id">{part.name}</b>
          </div>
          <Fields given={call?.arguments} />
          <Images urls={imagesIn(part.value)} />
          {result?.kind === "tool_result" && <ToolResult part={result} />}
        </div>
      );
    case "tool_result":
      return <ToolResult part={part} />;
    case "other": {
      const urls = imagesIn(part.value);
      return urls.length > 0 ? <Images urls={urls} /> : <Plain value={part.value} />;
    }
    case "refusal":
    case "error":
      return (
        <div class="bad">
          <div class="kind">{part.kind}</div>
          <Content value={part.text} />
        </div>
      );
    default: {
      const [content, isShort] = [<Content value={part.text} />, part.text.length <= OPEN_CHARS];
      if (part.kind === "text" && (isShort || role !== "system")) return content;
      return (
        <Collapsible
          isOpen={isShort}
          summary={part.kind === "text" ? `${part.text.slice(0, 80)}…` : part.kind}
        >
          {content}
        </Collapsible>
      );
    }
  }
}

export function ConversationView({ turns }: { turns: readonly Turn[] }): JSX.Element {
  const { shown, pager } = usePages([...turns.entries()], TURNS_PER_PAGE, "messages");
  return (
    <div class="conversation">
      {shown.map(([index, { role, speaker, parts }]) => (
        <div key={index} class={`message from-${role}`}>
          <b class="speaker">{speaker}</b>
          {parts.map((part) => (
            <PartView {...part} role={role} />
          ))}
        </div>
      ))}
      {pager}
    </div>
  );
}
