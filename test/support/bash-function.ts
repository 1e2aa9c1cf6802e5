import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, type Socket, createServer } from "node:net";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { evalfarm } from "./cli.ts";

/** Others on this machine can reach the port, but cannot read a script's variables. */
const SECRET = randomUUID();
export const BASH_FUNCTION_ENV = { CALLER_SECRET: SECRET };

const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

/** The request is a line of base64: the folder, the variables, an empty field and the arguments, each ended by NUL. */
async function answer(socket: Socket) {
  const [line] = await once(createInterface(socket), "line");
  const [cwd, ...fields] = Buffer.from(line, "base64").toString().split("\0").slice(0, -1);
  const variables = fields.splice(0, fields.indexOf("")).map((pair) => pair.split(/=(.*)/s, 2));
  if (!variables.some(([, value]) => value === SECRET)) throw new Error("The script lacks BASH_FUNCTION_ENV");
  const changed = variables.filter(
    ([name, value]) => !["TMPDIR", "PATH"].includes(name!) && value !== process.env[name!],
  );
  const { code, stdout, stderr } = await evalfarm(fields.slice(1), { cwd, env: Object.fromEntries(changed) });
  return `printf %s ${quoted(stdout)}; printf %s ${quoted(stderr)} >&2; return ${code ?? 128}`;
}

/** Defines `evalfarm` for a bash script, as a function that hands its command to a warm process. It passes no stdin. */
export async function evalfarmInBash() {
  const server = createServer((socket) => {
    // A failed check ends the script, even where it expects the command to fail.
    void answer(socket)
      .catch((error) => `echo ${quoted(String(error.stack))} >&2; kill $$`)
      .then((script) => socket.end(script));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `evalfarm() {
  { { printf '%s\\0' "$PWD"; env -0; printf '%s\\0' "" "$@"; } | base64 -w 0; echo; } >&9
  eval "$(cat <&9)"
} 9<>/dev/tcp/127.0.0.1/${(server.address() as AddressInfo).port}
`;
}
