import type { Spend } from "@evalfarm/protocol";
import { pluralize, dollars } from "@evalfarm/util";
import { diffWordsWithSpace } from "diff";
import type { ComponentChildren, JSX } from "preact";
import { attemptFacts, checkFacts } from "../../grades.ts";
import type { Trace } from "../../pages/page.ts";
import { describeFetch, describeNonText } from "../../trace-text.ts";
import { Badge, BulletList, Collapsible } from "../parts/basics.tsx";
import { LongText } from "../parts/long-text.tsx";
import { usePages } from "../parts/pager.tsx";
import { milliseconds, spaced } from "../parts/format.ts";
import { type TraceMessage, exchangeOf, messagesOf, readable } from "./conversation.ts";

/** With more edits than this, two outputs have too little in common for a word diff to help. */
const MAX_EDITS = 500;
const ITEMS_PER_PAGE = 50;

function Facts({ duration_ms, usage, cost_usd, stop_reason, model }: Spend): JSX.Element {
  const tokens = usage?.["total_tokens"];
  const facts = [
    model?.answered ?? model?.asked,
    duration_ms !== null && milliseconds(duration_ms),
    tokens !== undefined && pluralize(tokens, "token"),
    cost_usd !== null && dollars(cost_usd),
    stop_reason && `stop: ${stop_reason}`,
  ];
  return <span class="hint">{facts.filter(Boolean).join(" · ")}</span>;
}

function withDiffMarks(text: string, other: string): ComponentChildren {
  const parts = diffWordsWithSpace(other, text, { maxEditLength: MAX_EDITS });
  if (!parts) {
    return text;
  }
  return parts.map(({ added, removed, value }) => !removed && (added ? <mark>{value}</mark> : value));
}

function Messages({ messages }: { messages: readonly TraceMessage[] }): JSX.Element {
  const { shown, pager } = usePages(messages, ITEMS_PER_PAGE, "messages");
  return (
    <>
      {shown.map(({ role, parts }) => (
        <div class="message">
          <b>{role}</b>
          {parts.map(({ label, text, image }) => (
            <>
              {label && <div class="hint">{label}</div>}
              {image ? <img src={image} alt="An image in this message" /> : <LongText text={text} />}
            </>
          ))}
        </div>
      ))}
      {pager}
    </>
  );
}

function Calls({ calls }: Pick<Trace, "calls">): JSX.Element {
  const { shown, pager } = usePages([...calls.entries()], ITEMS_PER_PAGE, "calls");
  // An agent's last call repeats all that came before it.
  const last = calls.findLastIndex(({ by }) => by === "app");
  return (
    <>
      {shown.map(([index, call]) => (
        <Collapsible
          key={index}
          isOpen={index === last}
          summary={[`Call ${index + 1}, by the ${call.by} `, <Facts {...call} />]}
        >
          {call.error && <p class="notice bad">{call.error}</p>}
          <Messages messages={exchangeOf(call)} />
          <Collapsible
            summary={`As sent${call.method ? ` by ${call.method}` : ""} to ${call.upstream}${call.path}, and as answered`}
          >
            <LongText text={readable(call.request)} />
            <LongText text={readable(call.response)} />
          </Collapsible>
        </Collapsible>
      ))}
      {pager}
    </>
  );
}

function Part({ name, children }: { name: string; children: ComponentChildren }): JSX.Element | null {
  return children ? (
    <>
      <h3>{name}</h3>
      {children}
    </>
  ) : null;
}

/** Highlights the words of the output that are not in `otherOutput`, that of the attempt beside it. */
export function TraceView({ trace, otherOutput }: { trace: Trace; otherOutput?: string }): JSX.Element {
  const {
    status,
    message,
    output,
    stderr,
    transcript,
    calls,
    files = [],
    fetches = [],
    changed_programs = [],
  } = trace;
  const checks = Object.entries(trace.checks);
  const metrics = Object.entries(trace.metrics ?? {});
  const highlight = (shown: string): ComponentChildren =>
    otherOutput === undefined
      ? shown
      : withDiffMarks(shown, shown === output ? otherOutput : otherOutput.slice(0, shown.length));
  return (
    <>
      <p>
        <Badge tone={status === "passed" ? "good" : status === "error" ? "warning" : "bad"}>
          {spaced(status)}
        </Badge>{" "}
        {attemptFacts(trace).map((fact) => (
          <b>{fact} </b>
        ))}
        <Facts {...trace} />
      </p>
      {message && <LongText text={message} />}
      <Part name="Output">
        <LongText text={output} highlight={highlight} />
      </Part>
      <Part name="Grader evidence">
        {checks.length > 0 &&
          checks.map(([name, { reason, judge, ...check }]) => (
            <div class="check">
              <Badge tone={check.pass === null ? "warning" : check.pass ? "good" : "bad"}>
                {check.pass === null ? "unassessed" : check.pass ? "pass" : "fail"}
              </Badge>{" "}
              {name}{" "}
              <span class="hint">
                {[...checkFacts(check), ...(judge ? [`judged by ${judge}`] : [])].join(" · ")}
              </span>
              {reason && <LongText text={reason} />}
            </div>
          ))}
      </Part>
      <Part name="Metrics">
        {metrics.length > 0 && <BulletList lines={metrics.map(([name, value]) => `${name}: ${value}`)} />}
      </Part>
      <Part name="Messages">{transcript !== null && <Messages messages={messagesOf(transcript)} />}</Part>
      <Part name="Model calls">{calls.length > 0 && <Calls calls={calls} />}</Part>
      <Part name="Stderr">{stderr && <LongText text={stderr} />}</Part>
      <Part name="Fetches">
        {fetches.length > 0 && <LongText text={fetches.map(describeFetch).join("\n")} />}
      </Part>
      <Part name="Changed programs">
        {changed_programs.length > 0 && <LongText text={changed_programs.join("\n")} />}
      </Part>
      <Part name="Files">
        {files.length > 0 &&
          files.map((file) =>
            file.text === undefined ? (
              <p>
                {file.path} <span class="hint">{describeNonText(file)}</span>
              </p>
            ) : (
              <Collapsible summary={file.path}>
                <LongText text={file.text} />
              </Collapsible>
            ),
          )}
      </Part>
    </>
  );
}
