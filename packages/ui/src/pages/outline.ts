import { type RunSpec, subjectTraits } from "@evalfarm/protocol";

/** What a page needs of a run's spec, which a run folder can tell too. */
export interface RunOutline extends Pick<RunSpec, "variants" | "gate"> {
  name: string;
  gradesItself: boolean;
}

export function outlineOf(spec: RunSpec): RunOutline {
  const { origin, variants, gate } = spec;
  return { name: origin.name, variants, gate, gradesItself: subjectTraits(spec).gradesItself };
}
