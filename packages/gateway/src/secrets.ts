// Keeps the operator's credentials out of what a sandbox and a trace get, for upstreams that echo them.
import type { Upstream } from "./upstreams.ts";

/** A shorter secret is redacted only from errors: it may be a plain word, such as "ollama", that an answer can contain. */
const MIN_SECRET_CHARS = 12;
/** The headers and query parameters that hold credentials. The others hold such things as a version or a tenant. */
const SECRET_NAME = /auth|key|token|secret|cookie|passw|credential|session|^(?:sig|signature|code)$/i;

/** Each secret as it may be written in text, JSON or a URL, longest first. */
export function secretsOf({ key, headers, url, credentials }: Upstream, isError = false): string[] {
  const named = [...Object.entries({ ...headers, ...credentials?.secrets }), ...url.searchParams].filter(
    ([name]) => SECRET_NAME.test(name),
  );
  const forms = [key ?? "", ...named.map(([, value]) => value.replace(/^(?:bearer|basic|token) +/i, ""))]
    .filter((secret) => secret.length >= (isError && secret === key ? 1 : MIN_SECRET_CHARS))
    .flatMap((secret) => {
      const escaped = JSON.stringify(secret).slice(1, -1);
      return [secret, escaped, escaped.replaceAll("/", "\\/"), encodeURIComponent(secret)];
    });
  return [...new Set(forms)].sort((a, b) => b.length - a.length);
}

export function redact(text: string, secrets: readonly string[]): string {
  return secrets.reduce((rest, secret) => rest.replaceAll(secret, "[key]"), text);
}

/** Redacts bytes of any type. It holds back only an end that could start a secret, so that a stream is not delayed. */
export async function* redactChunks(
  chunks: AsyncIterable<Uint8Array>,
  secrets: readonly string[],
): AsyncGenerator<Buffer> {
  let held = "";
  for await (const chunk of chunks) {
    const text = redact(held + Buffer.from(chunk).toString("latin1"), secrets);
    let end = Math.max(0, text.length - (secrets[0]?.length ?? 0));
    while (end < text.length && !secrets.some((secret) => secret.startsWith(text.slice(end)))) end++;
    held = text.slice(end);
    if (end > 0) yield Buffer.from(text.slice(0, end), "latin1");
  }
  if (held) yield Buffer.from(held, "latin1");
}
