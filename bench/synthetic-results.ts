import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { SPLIT_SCHEMA_VERSION } from "@evalfarm/protocol";
import { type App, drawApp, sampling, shifting } from "./simulation/app.ts";
import { Random } from "./simulation/random.ts";

const EPOCHS = [1, 2];
const QUEUES = 20;
const WORDS_PER_TICKET = 12;

export const BASELINE_FILE = "baseline.json";
export const BETTER_FILE = "better.json";
export const SPLIT_FILE = "split.json";
export const PROMPT_FILE = "prompt.md";

interface Ticket {
  id: string;
  input: string;
  target: string;
}

function drawTickets(cases: number, random: Random): Ticket[] {
  const word = (): string => Math.floor(random.uniform() * 36 ** 5).toString(36);
  return Array.from({ length: cases }, (_, index) => ({
    id: `support-ticket-${index}`,
    input: `Route this ticket: ${Array.from({ length: WORDS_PER_TICKET }, word).join(" ")}`,
    target: `support queue ${index % QUEUES}`,
  }));
}

function inspectLog(tickets: readonly Ticket[], { logits }: App, random: Random): object {
  const samples = tickets.flatMap((ticket, index) =>
    EPOCHS.map((epoch) => {
      const passes = random.uniform() < sampling(logits[index] ?? 0);
      return {
        ...ticket,
        epoch,
        output: { completion: passes ? ticket.target : "no idea" },
        scores: { match: { value: passes ? "C" : "I" } },
        model_usage: { "mock/model": { total_tokens: 100, total_cost: 0.001 } },
      };
    }),
  );
  const header = { task: "tickets", model: "mock/model", scorers: [{ name: "match" }] };
  return { version: 2, status: "success", eval: header, samples };
}

/** Writes the Inspect logs of a noisy app before and after a real edit, its prompt, and a split that names each unseen case. */
export function writeSyntheticResults(folder: string, cases: number): void {
  const random = new Random("results", cases);
  const tickets = drawTickets(cases, random);
  const app = drawApp(cases, random);
  const everyFourth = (from: number): string[] =>
    tickets.filter((_, index) => index % 4 === from).map(({ id }) => id);
  const write = (name: string, json: object): void => writeFileSync(join(folder, name), JSON.stringify(json));

  write(BASELINE_FILE, inspectLog(tickets, app, random));
  write(BETTER_FILE, inspectLog(tickets, shifting(0.8)(app), random));
  write(SPLIT_FILE, {
    schema_version: SPLIT_SCHEMA_VERSION,
    held_out: everyFourth(0),
    sealed: everyFourth(1),
  });
  writeFileSync(join(folder, PROMPT_FILE), "Name the support queue that each ticket belongs in.\n");
}
