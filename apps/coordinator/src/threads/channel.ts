// Calls between the coordinator's main thread and one of its others.
import type { MessagePort } from "node:worker_threads";
import type { JobKey } from "@evalfarm/protocol";
import { UserError, codeOf } from "@evalfarm/util";
import { type BirpcReturn, createBirpc } from "birpc";
import { HaltedError, IncompleteError } from "../run.ts";

export type Port = Pick<MessagePort, "postMessage"> & {
  on(event: "message", listener: (messages: Message[]) => void): unknown;
};

/** Structured cloning drops an error's class and its own fields. */
interface SentError extends Pick<Error, "name" | "message" | "stack"> {
  kind: "user" | "incomplete" | "other";
  code: unknown;
  job: JobKey | undefined;
  /** Its index among the errors that the sender has sent, or among the receiver's if it is only coming back. */
  id: number;
  isReturned: boolean;
}

/** birpc's, in which `e` is what a function threw. */
interface Message {
  e?: unknown;
  error?: SentError;
}

function revived({ kind, message, job, name, stack, code }: SentError): Error {
  const Class = { user: UserError, incomplete: IncompleteError, other: Error }[kind];
  return Object.assign(job ? new HaltedError("", job) : new Class(), { message, name, stack, code });
}

/** An error that crosses and comes back is the same object again, whatever its class. */
class ErrorCodec {
  readonly #sent: Error[] = [];
  readonly #received = new WeakMap<Error, number>();

  encode({ e: error, ...message }: Message): Message {
    if (!(error instanceof Error)) return { e: error, ...message };
    const theirs = this.#received.get(error);
    // A halt rejects all of a run's jobs with one error.
    if (theirs === undefined && this.#sent.at(-1) !== error) this.#sent.push(error);
    const sent: SentError = {
      kind: error instanceof UserError ? "user" : error instanceof IncompleteError ? "incomplete" : "other",
      name: error.name,
      message: error.message,
      stack: error.stack,
      code: codeOf(error),
      job: error instanceof HaltedError ? error.job : undefined,
      id: theirs ?? this.#sent.length - 1,
      isReturned: theirs !== undefined,
    };
    return { error: sent, ...message };
  }

  decode({ error, ...message }: Message & { error: SentError }): Message {
    if (error.isReturned) return { e: this.#sent[error.id], ...message };
    const e = revived(error);
    this.#received.set(e, error.id);
    return { e, ...message };
  }
}

/** Offers `functions` to the other end, and returns its functions. Calls arrive in order. */
export function connect<Remote extends object>(port: Port, functions: object): BirpcReturn<Remote, object> {
  const errors = new ErrorCodec();
  const unsent: Message[] = [];
  return createBirpc<Remote, object>(functions, {
    timeout: -1,
    serialize: (message: Message) => (message.e ? errors.encode(message) : message),
    // A message costs more than what it carries, so those of one tick travel together.
    post(message: Message) {
      if (unsent.push(message) === 1) process.nextTick(() => port.postMessage(unsent.splice(0)));
    },
    on(receive) {
      port.on("message", (messages) => {
        for (const { error, ...message } of messages) {
          receive(error ? errors.decode({ error, ...message }) : message);
        }
      });
    },
  });
}
