import { configSchema, judgeConfigSchema, operatorConfigSchema } from "@evalfarm/protocol";
import { asJsonFile } from "@evalfarm/util";
import * as z from "zod";

export const CONFIG_KINDS = { eval: configSchema, judge: judgeConfigSchema, operator: operatorConfigSchema };
export type ConfigKind = keyof typeof CONFIG_KINDS;

/** In draft 7, the newest that TOML editors all read. It knows each key alone, and not how keys conflict. */
export function jsonSchemaOf(kind: ConfigKind): string {
  const schema = z.toJSONSchema(CONFIG_KINDS[kind], {
    io: "input",
    target: "draft-7",
    unrepresentable: "any",
  });
  return asJsonFile({ title: `An evalfarm ${kind} config`, ...schema });
}
