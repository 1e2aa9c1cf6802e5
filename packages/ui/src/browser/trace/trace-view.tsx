import type { Attempt, ModelCall, Spend } from "@evalfarm/protocol";
import { pluralize, dollars } from "@evalfarm/util";
import type { ComponentChildren, JSX } from "preact";
import { useMemo } from "preact/hooks";
import { attemptFacts, checkFacts } from "../../grades.ts";
import type { Trace } from "../../pages/page.ts";
import { describeFetch, describeNonText } from "../../trace-text.ts";
import { Badge, BulletList, Collapsible } from "../parts/basics.tsx";
import { LongText } from "../parts/long-text.tsx";
import { usePages } from "../parts/pager.tsx";
import { milliseconds, spaced } from "../parts/format.ts";
import { Content, Images } from "./content.tsx";
import { ConversationView } from "./conversation-view.tsx";
import { conversationsOf, exchangeOf, imagesIn } from "./conversation.ts";

const CALLS_PER_PAGE = 50;

function Facts(spent: Spend & Pick<Attempt, "reused_from">): JSX.Element {
  const { duration_ms, usage, cost_usd, stop_reason, model, reused_from } = spent;
  const tokens = usage?.["total_tokens"];
  const facts = [
    model?.answered ?? model?.asked,
    duration_ms !== null && milliseconds(duration_ms),
    tokens !== undefined && pluralize(tokens, "token"),
    cost_usd !== null && dollars(cost_usd),
    stop_reason && `stop: ${stop_reason}`,
    reused_from && `reused from the run ${reused_from.slice(0, 8)}`,
  ];
  return <span class="hint">{facts.filter(Boolean).join(" · ")}</span>;
}

function Call({ call }: { call: ModelCall }): JSX.Element {
  const turns = useMemo(() => exchangeOf(call), [call]);
  return (
    <>
      <ConversationView turns={turns} />
      <Collapsible
        isOpen={turns.length === 0 || call.error !== null}
        summary={`As sent${call.method ? ` by ${call.method}` : ""} to ${call.upstream}${call.path}, and as answered`}
      >
        <Content value={call.request} />
        <Content value={call.response} />
      </Collapsible>
    </>
  );
}

function Calls({ calls }: Pick<Trace, "calls">): JSX.Element {
  const { shown, pager } = usePages([...calls.entries()], CALLS_PER_PAGE, "calls");
  return (
    <div class="calls">
      {shown.map(([index, call]) => (
        <div key={index}>
          <Collapsible summary={[`Call ${index + 1}, by the ${call.by} `, <Facts {...call} />]}>
            <Call call={call} />
          </Collapsible>
          {call.error && <p class="notice bad">{call.error}</p>}
        </div>
      ))}
      {pager}
    </div>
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

/** @param children go below the grade. */
export function TraceView({ trace, children }: { trace: Trace; children?: ComponentChildren }): JSX.Element {
  const { status, message, output, stderr, calls, files = [], fetches = [], changed_programs = [] } = trace;
  const checks = Object.entries(trace.checks);
  const metrics = Object.entries(trace.metrics ?? {});
  const { main, behind } = useMemo(() => conversationsOf(trace), [trace]);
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
        <Content value={output} />
      </Part>
      <Part name="Grader evidence">
        {checks.length > 0 &&
          checks.map(([name, { reason, judge, ...check }]) => (
            <div class="check">
              <Badge tone={check.pass === null ? "warning" : check.pass ? "good" : "bad"}>
                {check.pass === null ? "unassessed" : check.pass ? "pass" : "fail"}
              </Badge>{" "}
              <bdi>{name}</bdi>{" "}
              <span class="hint">
                {[...checkFacts(check), ...(judge ? [`judged by ${judge}`] : [])].join(" · ")}
              </span>
              {reason && <LongText text={reason} />}
            </div>
          ))}
      </Part>
      {children}
      <Part name="Metrics">
        {metrics.length > 0 && <BulletList lines={metrics.map(([name, value]) => `${name}: ${value}`)} />}
      </Part>
      <Part name="Conversation">{main.length > 0 && <ConversationView turns={main} />}</Part>
      {behind.length > 0 && (
        <Collapsible summary="The conversation in the app's model calls">
          <ConversationView turns={behind} />
        </Collapsible>
      )}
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
                <Images urls={imagesIn(file.base64)} />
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
