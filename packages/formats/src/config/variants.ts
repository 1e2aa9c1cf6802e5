import { type Config, PLACEHOLDERS, placeholdersIn, type Variant } from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";

type Refusal = (problem: string) => Error;
type Axis = [key: string, values: string[]];

/** Without `candidate` and those that only an agent has, which released configs may use as keys. */
const BUILT_IN = new Set<string>(
  Object.values({ ...PLACEHOLDERS, agent: [] })
    .flat()
    .filter((name) => name !== "candidate"),
);

export function expandVariants({ matrix, variants: listed }: Config, refusal: Refusal): Variant[] {
  if (matrix && listed) throw refusal("both [matrix] and [[variants]] are set. Keep one of them.");
  const axes = Object.entries(matrix ?? {});
  const count = listed?.length ?? axes.reduce((product, [, values]) => product * values.length, 1);
  if (count > LIMITS.variants) {
    throw refusal(
      `${listed ? "[[variants]]" : "[matrix]"} gives ${count} variants, and the limit is ${LIMITS.variants}. Split them over several configs.`,
    );
  }
  const variants = listed?.map(({ name, ...values }) => ({ name, values })) ?? crossProduct(axes);
  const problem = findBadKey(variants) ?? findRepeatedName(variants);
  if (problem) throw refusal(problem);
  return variants;
}

function crossProduct(axes: readonly Axis[]): Variant[] {
  let combinations: Variant["values"][] = [{}];
  for (const [key, values] of axes) {
    combinations = combinations.flatMap((earlier) => values.map((value) => ({ ...earlier, [key]: value })));
  }
  return combinations.map((values) => ({ name: nameOf(values), values }));
}

function nameOf(values: Variant["values"]): string {
  const entries = Object.entries(values);
  const [first] = entries;
  if (!first) return "default";
  if (entries.length === 1 && first[1] !== "") return first[1];
  return entries.map(([key, value]) => `${key}=${value}`).join(",");
}

function findBadKey(variants: readonly Variant[]): string | undefined {
  for (const key of new Set(variants.flatMap(({ values }) => Object.keys(values)))) {
    if (BUILT_IN.has(key)) return `the variant key \`${key}\` is a built-in placeholder. Rename it.`;
    if (!placeholdersIn([`{${key}}`]).has(key)) {
      return `the variant key \`${key}\` cannot be a placeholder. Start it with a letter, and use only letters, digits, _ and -.`;
    }
    const without = variants.find(({ values }) => !Object.hasOwn(values, key));
    if (without) return `the variant "${without.name}" has no \`${key}\`. Give every variant the same keys.`;
  }
  return undefined;
}

function findRepeatedName(variants: readonly Variant[]): string | undefined {
  const names = variants.map(({ name }) => name);
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  return repeated && `two variants are named "${repeated}". Remove or rename one.`;
}
