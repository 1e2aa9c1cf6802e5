import * as z from "zod";
import { code, described, table } from "./markdown.ts";

interface Node {
  type?: string | string[];
  description?: string;
  default?: unknown;
  maximum?: number;
  const?: unknown;
  enum?: unknown[];
  enumDescriptions?: string[];
  properties?: Record<string, Node>;
  required?: string[];
  additionalProperties?: Node | boolean;
  items?: Node;
  anyOf?: Node[];
}

interface Options {
  /** Keys whose own keys are listed elsewhere. */
  collapsed?: readonly string[];
  /** Groups of fields that have a section of their own, by a link to it. Put larger groups first. */
  shared?: Record<string, z.ZodObject>;
}

const toNode = (schema: z.ZodType): Node =>
  z.toJSONSchema(schema, { io: "input", unrepresentable: "any" }) as Node;

function typeOf(node: Node): string {
  if (node.anyOf) return [...new Set(node.anyOf.map(typeOf))].join(" or ");
  const values = node.enum ?? ("const" in node ? [node.const] : undefined);
  if (values && !node.enumDescriptions) return values.map((value) => code(String(value))).join(", ");
  // zod gives every integer the maximum safe one.
  const hasMaximum = node.maximum !== undefined && node.maximum < Number.MAX_SAFE_INTEGER;
  const name = [node.type ?? "any"].flat().join(" or ").replace("array", "list");
  return hasMaximum ? `${name} up to ${node.maximum?.toLocaleString("en-US")}` : name;
}

/** The objects that a value may be or contain, each with the suffix that leads to it. */
function objectsIn(node: Node, suffix = ""): [string, Node][] {
  if (node.properties && Object.keys(node.properties).length > 0) return [[suffix, node]];
  if (node.items) return objectsIn(node.items, `${suffix}[]`);
  if (typeof node.additionalProperties === "object") {
    return objectsIn(node.additionalProperties, `${suffix}.NAME`);
  }
  return node.anyOf?.flatMap((option) => objectsIn(option, suffix)) ?? [];
}

interface Field {
  path: string;
  node: Node;
  required: boolean;
  description: string;
}

/** Every key under `parent`, depth first, except those in `omitted`. */
function fieldsIn(parent: Node, prefix: string, options: Options, omitted: object = {}): Field[] {
  return Object.entries(parent.properties ?? {}).flatMap(([key, node]) => {
    if (key in omitted) return [];
    const path = prefix + key;
    const field = {
      path,
      node,
      required: parent.required?.includes(key) ?? false,
      description: described(path, node.description),
    };
    const [[suffix, inner] = [], ...others] = objectsIn(node);
    if (!inner || options.collapsed?.includes(path)) return [field];
    const [link, group] =
      Object.entries(options.shared ?? {}).find(([, { shape }]) =>
        Object.keys(shape).every((name) => inner.properties?.[name]),
      ) ?? [];
    if (link) field.description += ` With the fields of ${link}.`;
    // The other forms of a union add the keys that the first lacks.
    const more = others.flatMap(([end, other]) =>
      fieldsIn(other, `${path}${end}.`, options, inner.properties),
    );
    return [field, ...fieldsIn(inner, `${path}${suffix}.`, options, group?.shape), ...more];
  });
}

/** The keys of a file that users write, with their defaults. */
export function keyTable(schema: z.ZodType, options: Options = {}): string {
  const rows = fieldsIn(toNode(schema), "", options).map(({ path, node, required, description }) => {
    const hasDefault = node.default !== undefined && typeof node.default !== "object";
    const fallback = hasDefault ? code(JSON.stringify(node.default)) : required ? "required" : "";
    return [code(path), typeOf(node), fallback, description];
  });
  return table(["key", "type", "default", "meaning"], rows);
}

/** The fields of a file that evalfarm writes. */
export function fieldTable(schema: z.ZodType, options: Options = {}): string {
  const rows = fieldsIn(toNode(schema), "", options).map(({ path, node, description }) => [
    code(path),
    typeOf(node),
    description,
  ]);
  return table(["field", "type", "meaning"], rows);
}

/** The values of a `describedEnum`. */
export function valueTable(name: string, schema: z.ZodType): string {
  const { enum: values = [], enumDescriptions = [] } = toNode(schema);
  return table(
    [name, "meaning"],
    values.map((value, index) => [code(String(value)), described(String(value), enumDescriptions[index])]),
  );
}
