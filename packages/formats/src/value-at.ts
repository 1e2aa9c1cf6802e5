/** Follows a dotted path, such as `vars.question` or `choices.0`, through own properties. Undefined if there is none. */
export function valueAt(root: unknown, path: string): unknown {
  const step = (value: unknown, key: string): unknown =>
    typeof value === "object" && value !== null && Object.hasOwn(value, key)
      ? Reflect.get(value, key)
      : undefined;
  return path.split(".").reduce(step, root);
}
