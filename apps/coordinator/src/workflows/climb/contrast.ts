import type { Case } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";

const MAX_CONTRASTS = 3;
const COMPARED_CHARS = 1000;

/** Runs of three characters, which compare texts in any writing system. */
function trigramsOf({ input }: Case): Set<string> {
  const text = asText(input).slice(0, COMPARED_CHARS).toLowerCase();
  return new Set(Array.from({ length: Math.max(1, text.length - 2) }, (_, at) => text.slice(at, at + 3)));
}

function jaccard(a: ReadonlySet<string>, b: ReadonlySet<string>): number {
  const shared = [...a].filter((trigram) => b.has(trigram)).length;
  return shared / (a.size + b.size - shared);
}

/** For each of the first failures, the passing case with the most similar input: what an edit is likeliest to break. */
export function contrastsTo<Shown extends { item: Case }>(
  failures: readonly Shown[],
  passes: readonly Shown[],
): Shown[] {
  const chosen: Shown[] = [];
  while (chosen.length < Math.min(MAX_CONTRASTS, passes.length)) {
    const failure = failures[chosen.length % failures.length];
    const wanted = failure ? trigramsOf(failure.item) : new Set<string>();
    const scored = passes
      .filter((pass) => !chosen.includes(pass))
      .map((pass) => ({ pass, likeness: jaccard(trigramsOf(pass.item), wanted) }));
    chosen.push(scored.reduce((best, next) => (next.likeness > best.likeness ? next : best)).pass);
  }
  return chosen;
}
