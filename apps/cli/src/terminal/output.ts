import { asJsonFile } from "@evalfarm/util";
import { type TerminalInfo, printable } from "@evalfarm/ui";

const CLEAR_LINE = "\r\u001b[K";

/** Plain text, or what lays text out for a screen. That must be one of `@evalfarm/ui`, which make it printable. */
type Printed = string | ((screen: TerminalInfo | null) => string);

/** Node's `hasColors` honours NO_COLOR. */
function screenOf(stream: NodeJS.WriteStream): TerminalInfo | null {
  if (!stream.isTTY || process.env.TERM === "dumb") return null;
  return { columns: stream.columns || Infinity, hasColour: stream.hasColors() };
}

/** Results go to stdout and all else to stderr, where a terminal also gets one line of status that stays last. */
export class Output {
  readonly json: boolean;
  #status = "";

  constructor({ json = false }: { json?: boolean }) {
    this.json = json;
  }

  get isTerminal(): boolean {
    return screenOf(process.stderr) !== null;
  }

  /** Part of the result, for people. With `--json`, stdout is kept for that alone. */
  result(text: Printed): void {
    this.#print(this.json ? process.stderr : process.stdout, text);
  }

  /** The result, for programs. */
  document(value: unknown): void {
    if (this.json) process.stdout.write(asJsonFile(value));
  }

  note(text: Printed): void {
    this.#print(process.stderr, text);
  }

  /** An empty text takes the line away. */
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
