import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** A process of the farm that is started again whenever it is killed, as a service manager would. */
export class FarmProcess {
  readonly name: string;
  readonly #command: readonly string[];
  readonly #env: NodeJS.ProcessEnv;
  readonly #logFile: string | undefined;
  #process: ChildProcess | undefined;
  #printed = "";

  constructor(name: string, command: readonly string[], env: NodeJS.ProcessEnv, logFile?: string) {
    this.name = name;
    this.#command = command;
    this.#env = env;
    this.#logFile = logFile;
  }

  get pid(): number | undefined {
    return this.#process?.pid;
  }

  /** Resolves when it says that it is ready. */
  async start(): Promise<void> {
    const [program = "", ...args] = this.#command;
    const started = (this.#process = spawn(program, args, {
      env: this.#env,
      stdio: ["ignore", "pipe", "pipe"],
    }));
    this.#printed = "";
    for (const stream of [started.stdout, started.stderr]) {
      stream.on("data", (chunk: Buffer) => {
        this.#printed = `${this.#printed}${chunk.toString()}`.slice(-10_000);
        if (this.#logFile) appendFileSync(this.#logFile, chunk);
      });
    }
    while (!/(?:worker|coordinator) ready|ready to accept connections/i.test(this.#printed)) {
      if (started.exitCode !== null) throw new Error(`${this.name} did not start: ${this.#printed}`);
      await sleep(20);
    }
  }

  signal(signal: NodeJS.Signals): void {
    this.#process?.kill(signal);
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    if (this.#process?.kill(signal)) await once(this.#process, "exit");
  }
}
