import type { Attempt } from "@evalfarm/protocol";

/** Why an attempt did not pass: a line for each check that it failed, after any message. */
export function failureReasons({ message, checks }: Attempt): string {
  const failed = Object.entries(checks).flatMap(([name, { pass, reason }]) =>
    pass === false ? `${name}: ${reason ?? "failed"}` : [],
  );
  return [...(message ? [message] : []), ...failed].join("\n");
}
