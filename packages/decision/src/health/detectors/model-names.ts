import { memoize } from "@evalfarm/util";
import { fold } from "../../text/fold.ts";

/** The prefixes and suffixes that do not change which model a name means. Each is removed once, in this order. */
const DECORATIONS: readonly RegExp[] = [
  // A provider's or publisher's path: `openai/`, `publishers/google/models/`.
  /^.*\//,
  // A router's or registry's tag.
  /(?::(?:latest|free|beta|nitro|floor|online)|\[1m\])$/,
  // Bedrock's `-v1:0` and Vertex's `-v2@20241022`. A bare `-v3` belongs to the name, except after Claude's or Ada's.
  /(?:-v\d+)?@[\w-]+$|(?<=anthropic\..*|-ada-002)-v\d+$|-v\d+:\d+(?::\w+)?$/,
  // `openai:chat:` and `us.anthropic.`, but not the family in `mistral:7b` or `gpt-4.1`.
  /^(?:(?:[a-z_-]+:|[a-z][a-z\d-]*\.)(?=[a-z]))+/,
  // An alias or a snapshot: `-2024-08-06`, `-20250929`, `-08-2024`, `-05-20`, `-0613`, `-002`.
  /-(?:latest|\d{4}-\d\d-\d\d|\d{8}|\d\d-\d{4}|\d\d-\d\d|\d{4}|00\d)$/,
  // `claude-sonnet-4-0` is answered as `claude-sonnet-4-20250514`.
  /[-.]0$/,
];

/** Memoised, since a million attempts name the same few models. */
const bareName = memoize((name) =>
  fold(DECORATIONS.reduce((rest, part) => rest.replace(part, ""), name.trim().toLowerCase())),
);

/** Whether two names mean the same model, ignoring provider and snapshot. */
export function isSameModel(a: string, b: string): boolean {
  return bareName(a) === bareName(b);
}

function familyOf(name: string): string {
  return /^\D*/.exec(bareName(name))?.[0] ?? "";
}

/** An Azure deployment or a Bedrock profile has whatever name its owner chose. */
function isOwnersName(asked: string, answered: string): boolean {
  return (
    /^(?:\w+[/:])?azure|application-inference-profile/i.test(asked) && familyOf(asked) !== familyOf(answered)
  );
}

export function isAnotherModel(asked: string, answered: string): boolean {
  // Inspect's `mockllm/model` answers with its provider's name alone.
  return !isSameModel(asked, answered) && !asked.startsWith(`${answered}/`) && !isOwnersName(asked, answered);
}
