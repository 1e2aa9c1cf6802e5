import { type CheckSettings, jsonSchema } from "@evalfarm/protocol";
import {
  type Json,
  asText,
  describeExcess,
  excessInJson,
  isRecord,
  messageOf,
  parseJson,
  memoize,
} from "@evalfarm/util";
import { Ajv, type Options, type ValidateFunction } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { type Checker, PASS, Ungradable, expectedOf, fail, plain } from "./checker.ts";
import { jsonTextOf } from "./fences.ts";
import { linearPattern } from "./regex.ts";

/** Strict, so that a misspelt keyword is refused, where it would otherwise pass everything. */
const OPTIONS: Options = {
  strictTypes: false,
  strictTuples: false,
  code: { regExp: Object.assign((pattern: string) => linearPattern(pattern), { code: "linearPattern" }) },
};

function canonical(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(canonical);
  return isRecord(value)
    ? {
        entries: Object.keys(value)
          .sort()
          .map((key) => [key, canonical(value[key])]),
      }
    : value;
}

function compile(text: string): ValidateFunction {
  const schema = parseJson(text);
  if (!isRecord(schema)) {
    throw new Ungradable("its expected answer is no JSON Schema. Give one, or set schema in [grader]");
  }
  const ajv = /draft-0\d/.test(asText((schema["$schema"] ?? "") as Json))
    ? new Ajv(OPTIONS)
    : new Ajv2020(OPTIONS);
  formats.default(ajv, { mode: "fast" });
  // Ajv's own compares every pair, which a long output would make endless.
  ajv.removeKeyword("uniqueItems").addKeyword({
    keyword: "uniqueItems",
    type: "array",
    validate: (wanted: boolean, items: unknown[]) =>
      !wanted || new Set(items.map((entry) => JSON.stringify(canonical(entry)))).size === items.length,
  });
  try {
    return ajv.compile({ ...schema, $schema: undefined, $async: undefined });
  } catch (error) {
    throw error instanceof Ungradable
      ? error
      : new Ungradable(`its JSON Schema is not valid (${messageOf(error)})`);
  }
}

export function schemaCheck(settings: CheckSettings): Checker {
  const compiled = memoize(compile);
  return (item) => {
    const validate = compiled(asText(settings.schema ?? expectedOf(item)));
    return (output) => {
      const text = plain(jsonTextOf(output));
      const value = jsonSchema.safeParse(parseJson(text));
      if (!value.success) {
        const excess = excessInJson(text);
        return fail(
          `the output ${excess ? describeExcess(excess) : "is not JSON, by itself or in one code fence"}`,
        );
      }
      if (validate(value.data)) return PASS;
      const { instancePath = "", message = "" } = validate.errors?.[0] ?? {};
      return fail(`the output${instancePath && ` at ${instancePath.slice(0, 200)}`} ${message}`);
    };
  };
}
