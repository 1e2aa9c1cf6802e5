import * as z from "zod";

/** An enum of the keys of `descriptions`. The reference pages print each value with its description. */
export function describedEnum<Value extends string>(
  descriptions: Readonly<Record<Value, string>>,
): z.ZodEnum<{ [Key in Value]: Key }> {
  return z.enum(Object.keys(descriptions) as Value[]).meta({ enumDescriptions: Object.values(descriptions) });
}
