import { isRecord } from "@evalfarm/util";
import type { LogHeader, Scorer } from "./log.ts";

const MODEL_GRADED = /(^|\/)model_graded_(qa|fact)$/;

/** The model that grades for this scorer, if one does. A panel's are joined. */
export function judgeOf(scorer: Scorer, header: LogHeader): string | undefined {
  return panelOf(scorer, header).join(", ") || undefined;
}

export function judgingModels(header: LogHeader): string[] {
  return (header.eval.scorers ?? []).flatMap((scorer) => panelOf(scorer, header));
}

function panelOf({ name, options }: Scorer, { eval: spec }: LogHeader): string[] {
  if (!MODEL_GRADED.test(name)) return [];
  const { model, model_role: given = "grader" } = options ?? {};
  const role = isRecord(given) ? given["name"] : given;
  // A role's further models are logged as `grader#2` and so on.
  const bound = Object.entries(spec.model_roles ?? {}).flatMap(([key, value]) =>
    key.replace(/#\d+$/, "") === role ? value : [],
  );
  return [model, bound, spec.model].map(modelNames).find((names) => names.length > 0) ?? [];
}

/** A model is logged as its name, or as an object with its settings. */
function modelNames(logged: unknown): string[] {
  return [logged]
    .flat()
    .map((item) => (isRecord(item) ? item["model"] : item))
    .filter((name) => typeof name === "string");
}
