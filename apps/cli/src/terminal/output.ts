import { asJsonFile } from "@evalfarm/util";
import { type TerminalInfo, printable } from "@evalfarm/ui";

const CLEAR_LINE = "\r\u001b[K";

/** Plain text, or a renderer from `@evalfarm/ui`. Only those renderers escape control characters. */
type Printed = string | ((screen: TerminalInfo | null) => string);

/** Node's `hasColors` honours NO_COLOR. */
function screenOf(stream: NodeJS.WriteStream): TerminalInfo | null {
  if (!stream.isTTY || process.env.TERM === "dumb") return null;
  return { columns: stream.columns || Infinity, hasColour: stream.hasColors() };
}

/** Prints results to stdout and everything else to stderr. On a terminal, a status line stays at the bottom. */
export class Output {
  readonly json: boolean;
  #status = "";

  constructor({ json = false }: { json?: boolean }) {
    this.json = json;
  }

  get isTerminal(): boolean {
    return screenOf(process.stderr) !== null;
  }

  /** Prints human-readable results. With `--json` they go to stderr, so that stdout has only the JSON. */
  result(text: Printed): void {
    this.#print(this.json ? process.stderr : process.stdout, text);
  }

  /** Prints the JSON result, if `--json` is set. */
  document(value: unknown): void {
    if (this.json) process.stdout.write(asJsonFile(value));
  }

  note(text: Printed): void {
    this.#print(process.stderr, text);
  }

  /** Replaces the status line. An empty text clears it. */
  status(text: string): void {
    if (!this.isTerminal || text === this.#status) return;
    this.#status = text.slice(0, (process.stderr.columns || 80) - 1);
    process.stderr.write(`${CLEAR_LINE}${this.#status}`);
  }

  #print(stream: NodeJS.WriteStream, text: Printed): void {
    if (this.#status) process.stderr.write(CLEAR_LINE);
    stream.write(`${typeof text === "string" ? printable(text) : text(screenOf(stream))}\n`);
    if (this.#status) process.stderr.write(this.#status);
  }
}
