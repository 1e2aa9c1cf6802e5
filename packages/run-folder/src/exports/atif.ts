// Harbor's Agent Trajectory Interchange Format.
import { transcriptOf } from "@evalfarm/graders";
import {
  type Attempt,
  type Spend,
  type TranscriptMessage,
  attemptScore,
  parseReply,
} from "@evalfarm/protocol";
import { type Json, asText, isRecord } from "@evalfarm/util";
import { readAttempts } from "../traces.ts";

interface AtifMetrics {
  prompt_tokens?: number;
  completion_tokens?: number;
  cached_tokens?: number;
  cost_usd?: number;
}

interface AtifStep {
  step_id: number;
  source: "system" | "user" | "agent";
  message: string;
  model_name?: string;
  tool_calls?: { tool_call_id: string; function_name: string; arguments: object }[];
  observation?: { results: { source_call_id?: string; content: string }[] };
  metrics?: AtifMetrics;
}

export interface Trajectory {
  schema_version: "ATIF-v1.6";
  session_id: string;
  agent: { name: string; version: string; model_name?: string };
  steps: AtifStep[];
  final_metrics: Record<string, number | undefined>;
  extra: Record<string, Json>;
}

function modelNameOf({ model }: Spend): string | undefined {
  return model?.answered ?? model?.asked ?? undefined;
}

/** ATIF's prompt tokens include the cached ones. */
function metricsOf({ usage, cost_usd }: Spend): AtifMetrics {
  if (!usage) return {};
  const { input_tokens = 0, input_tokens_cache_read = 0, input_tokens_cache_write = 0 } = usage;
  return {
    prompt_tokens: input_tokens + input_tokens_cache_read + input_tokens_cache_write,
    completion_tokens: usage["output_tokens"],
    cached_tokens: input_tokens_cache_read,
    cost_usd: cost_usd ?? undefined,
  };
}

/** A tool's result is no step of its own, but an observation of the step that called the tool. */
function stepsOf(messages: readonly TranscriptMessage[]): AtifStep[] {
  const steps: AtifStep[] = [];
  const callers = new Map<string | undefined, AtifStep>();
  for (const { role, content, tool_calls, tool_call_id } of messages) {
    const caller = callers.get(tool_call_id);
    const observer = role === "tool" && (caller ?? steps.at(-1));
    if (observer) {
      (observer.observation ??= { results: [] }).results.push({
        source_call_id: caller && tool_call_id,
        content,
      });
      continue;
    }
    const step_id = steps.length + 1;
    const step: AtifStep = {
      step_id,
      source: role === "assistant" ? "agent" : role === "user" ? "user" : "system",
      message: content,
      tool_calls: tool_calls?.map(({ id, name, arguments: given }, index) => ({
        tool_call_id: id ?? `call-${step_id}-${index + 1}`,
        function_name: name,
        arguments: isRecord(given) ? given : { input: given },
      })),
    };
    for (const call of step.tool_calls ?? []) callers.set(call.tool_call_id, step);
    steps.push(step);
  }
  return steps;
}

export function trajectoryOf(attempt: Attempt): Trajectory {
  const { version, measurement, variant, case_id, repeat, status, agent, input, output } = attempt;
  const calls = attempt.calls.filter(({ by, method }) => by === "app" && !method);
  const conversation = stepsOf(transcriptOf(attempt.transcript, calls));
  const steps =
    conversation.length > 0
      ? conversation
      : stepsOf([
          { role: "user", content: asText(input) },
          { role: "assistant", content: output },
        ]);
  // Steps get their own costs only if they pair off with the calls.
  const answered = calls.filter(({ error, response }) => error === null && parseReply(response));
  const replies = steps.filter(({ source }) => source === "agent");
  for (const [index, step] of replies.entries()) {
    const call = answered.length === replies.length && answered[index];
    if (call) Object.assign(step, { model_name: modelNameOf(call), metrics: metricsOf(call) });
  }
  const totals = Object.entries({ ...metricsOf(attempt), steps: steps.length });
  return {
    schema_version: "ATIF-v1.6",
    session_id: [version, measurement, variant, case_id, repeat].join("/"),
    agent: {
      name: agent?.name ?? "app",
      version: agent?.version ?? version,
      model_name: modelNameOf(attempt),
    },
    steps,
    final_metrics: Object.fromEntries(totals.map(([name, value]) => [`total_${name}`, value])),
    extra: { version, measurement, variant, case_id, repeat, status, score: attemptScore(attempt) ?? null },
  };
}

export async function* trajectoriesOf(folder: string): AsyncGenerator<Trajectory> {
  for await (const { attempt } of readAttempts(folder)) yield trajectoryOf(attempt);
}
