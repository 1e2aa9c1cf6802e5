import type { Sandbox } from "@evalfarm/sandbox";
import { isDiskFull } from "@evalfarm/util";

const CHECK_INTERVAL_MS = 2000;
/** After this pause the worker takes jobs again, since only a job can show that the disk has room. */
const FULL_DISK_PAUSE_MS = 10_000;

/** Checks that the machine can run jobs at all. A broken one would turn a whole run into errors within seconds. */
export class MachineHealth {
  /** Null while the machine is healthy. */
  problem: string | null = null;
  readonly #sandbox: Sandbox;
  readonly #onChange: (problem: string | null) => void;
  readonly #timer = setInterval(() => void this.#check(), CHECK_INTERVAL_MS);
  #pausedUntil = 0;

  constructor(sandbox: Sandbox, onChange: (problem: string | null) => void) {
    this.#sandbox = sandbox;
    this.#onChange = onChange;
  }

  /** Whether the machine is to blame for a job's error. */
  async isCauseOf(error: unknown): Promise<boolean> {
    if (isDiskFull(error)) this.#pausedUntil = performance.now() + FULL_DISK_PAUSE_MS;
    const hadProblem = this.problem !== null;
    await this.#check();
    return hadProblem || this.problem !== null;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  async #check(): Promise<void> {
    const engineProblem = (await this.#sandbox.isUp())
      ? null
      : (this.#sandbox.whyDown?.() ?? "the engine does not answer");
    const problem = performance.now() < this.#pausedUntil ? "the disk is full" : engineProblem;
    if (problem === this.problem) return;
    this.problem = problem;
    this.#onChange(problem);
  }
}
