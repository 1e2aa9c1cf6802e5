import { isDiskFull } from "@evalfarm/util";
import type { Sandbox } from "@evalfarm/sandbox";

const CHECK_EVERY_MS = 2000;
/** Only another job can show that there is room again. */
const FULL_DISK_REST_MS = 10_000;

/** Whether this machine can run jobs at all. One that cannot would otherwise turn a whole run into errors within seconds. */
export class MachineHealth {
  readonly #sandbox: Sandbox;
  readonly #onChange: (trouble: string | null) => void;
  readonly #timer: NodeJS.Timeout;
  #trouble: string | null = null;
  #restUntil = 0;

  constructor(sandbox: Sandbox, onChange: (trouble: string | null) => void) {
    this.#sandbox = sandbox;
    this.#onChange = onChange;
    this.#timer = setInterval(() => void this.#check(), CHECK_EVERY_MS);
  }

  get trouble(): string | null {
    return this.#trouble;
  }

  async explains(error: unknown): Promise<boolean> {
    if (isDiskFull(error)) this.#restUntil = performance.now() + FULL_DISK_REST_MS;
    const hadTrouble = this.#trouble !== null;
    await this.#check();
    return hadTrouble || this.#trouble !== null;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  async #check(): Promise<void> {
    const ofEngine = (await this.#sandbox.isUp()) ? null : "the engine does not answer";
    const trouble = performance.now() < this.#restUntil ? "the disk is full" : ofEngine;
    if (trouble === this.#trouble) return;
    this.#trouble = trouble;
    this.#onChange(trouble);
  }
}
