import { strictConfigSchema } from "@evalfarm/graders";
import { judgeConfigSchema } from "@evalfarm/protocol";
import { operatorFileSchema } from "@evalfarm/providers";
import { asJsonFile } from "@evalfarm/util";
import * as z from "zod";

export const CONFIG_KINDS = {
  eval: strictConfigSchema,
  judge: judgeConfigSchema,
  operator: operatorFileSchema,
};
export type ConfigKind = keyof typeof CONFIG_KINDS;

/** Uses draft 7, the newest that all TOML editors support. The schema does not express conflicts between keys. */
export function jsonSchemaOf(kind: ConfigKind): string {
  const options = { io: "input", target: "draft-7", unrepresentable: "any" } as const;
  const schema = z.toJSONSchema(CONFIG_KINDS[kind], options);
  return asJsonFile({ title: `An evalfarm ${kind} config`, ...schema });
}
