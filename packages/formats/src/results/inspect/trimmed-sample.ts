import type { Case, Spend } from "@evalfarm/protocol";
import { type Json, LIMITS, PARSED_BYTES, UserError, formatBytes } from "@evalfarm/util";
import { recentSharer } from "../recent-values.ts";
import type { LogHeader, LogMessage, Sample } from "./log.ts";
import { spendReader } from "./spend.ts";

const ATTACHMENT = "attachment://";
const SAMPLE_BYTES = 4 * PARSED_BYTES.container;
const NO_FIELDS = Object.freeze({});

/** A sample without its events and attachments, which are most of a log. */
export interface TrimmedSample extends Pick<Sample, "epoch" | "score" | "scores" | "error">, Spend {
  item: Case;
  output: string;
  transcript: Json;
}

/** Returns a function that trims samples, and throws once their total size passes the limit for a result file. */
export function sampleTrimmer(header: LogHeader, name: string): (sample: Sample) => TrimmedSample {
  let total = 0;
  const count = (bytes: number): void => {
    total += bytes;
    if (total <= LIMITS.resultFileBytes) return;
    throw new UserError(
      `${name} expands to more than ${formatBytes(LIMITS.resultFileBytes)} of inputs, outputs, messages and scores. Log less for each sample, or evaluate fewer cases at a time.`,
    );
  };

  // Counted at each use, since one attachment can be referred to any number of times.
  const resolved = (text: string, sample: Sample): string => {
    const whole = resolve(text, sample);
    count(whole.length);
    return whole;
  };
  const textOf = ({ content }: LogMessage, sample: Sample): string => {
    const texts = [content].flat().flatMap((part) => (typeof part === "string" ? part : (part?.text ?? [])));
    return texts.map((text) => resolved(text, sample)).join("\n");
  };
  /** Copies an object only if something in it changes. */
  const toJson = (value: unknown, sample: Sample, levels: number = LIMITS.nesting): Json => {
    count(typeof value === "object" && value !== null ? PARSED_BYTES.container : PARSED_BYTES.value);
    if (typeof value === "string") return resolved(value, sample);
    if (typeof value === "boolean" || (typeof value === "number" && Number.isFinite(value))) return value;
    if (typeof value !== "object" || value === null) return null;
    if (levels === 0) {
      throw new UserError(
        `${name}: sample "${sample.id}" is nested more than ${LIMITS.nesting} deep. Flatten its messages, target and scores.`,
      );
    }
    if (Array.isArray(value)) return value.map((child) => toJson(child, sample, levels - 1));
    const given = value as Record<string, Json>;
    let copy: typeof given | undefined;
    for (const key in given) {
      count(key.length);
      const child = toJson(given[key], sample, levels - 1);
      if (child !== given[key]) (copy ??= { ...given })[key] = child;
    }
    return copy ?? given;
  };

  const spendOf = spendReader(header);
  const [sharedScores, sharedUsage] = [recentSharer<Sample["scores"]>(), recentSharer<Spend["usage"]>()];
  return (sample) => {
    const { id, epoch, input, target, output, messages, score, scores, error, metadata } = sample;
    const { duration_ms, usage, cost_usd, stop_reason, model } = spendOf(sample);
    // These are kept as they are, and only counted.
    count(
      SAMPLE_BYTES +
        id.length +
        (error?.length ?? 0) +
        (stop_reason?.length ?? 0) +
        (model?.answered?.length ?? 0),
    );
    for (const part of [score, scores, metadata, usage]) if (part) toJson(part, sample);
    const asked = Array.isArray(input)
      ? input.map((message) => textOf(message, sample))
      : resolved(input ?? "", sample);
    const fields = metadata ?? NO_FIELDS;
    return {
      item:
        target === undefined || target === null
          ? { id, input: asked, fields }
          : { id, input: asked, expected: toJson(target, sample), fields },
      epoch,
      score,
      scores: sharedScores(scores),
      error,
      // Older logs have no `completion`.
      output:
        resolved(output?.completion ?? "", sample) || textOf(output?.choices?.[0]?.message ?? {}, sample),
      transcript: messages?.length ? toJson(messages, sample) : null,
      duration_ms,
      usage: sharedUsage(usage),
      cost_usd,
      stop_reason,
      model,
    };
  };
}

/** Inspect stores a long text once for each sample, and refers to it by its hash. */
function resolve(text: string, { attachments }: Sample): string {
  if (!attachments || !text.startsWith(ATTACHMENT)) return text;
  const key = text.slice(ATTACHMENT.length);
  return Object.hasOwn(attachments, key) ? (attachments[key] ?? text) : text;
}
