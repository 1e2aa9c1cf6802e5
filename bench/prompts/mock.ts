import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

export const MODEL = "mock";

export interface Question {
  question: string;
  answer: string;
}

/** The mock repeats a question's number. Every tenth expects another, so that a check that cannot fail is noticed. */
export function questionsOf(count: number): { questions: Question[]; passes: number } {
  const questions = Array.from({ length: count }, (_, n) => ({
    question: `Which ticket is #${n}?`,
    answer: n % 10 === 9 ? "none" : `ticket ${n}`,
  }));
  return { questions, passes: count - Math.floor(count / 10) };
}

export interface Mock {
  url: string;
  /** The number of the question in each call. */
  asked: string[];
  close(): void;
}

/** OpenAI's Chat Completions, with as little work as a reply can take, since it shares the cores with the tools. */
export async function startMock(latencyMs: number): Promise<Mock> {
  const asked: string[] = [];
  const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    let body = "";
    request.on("data", (chunk: Buffer) => (body += chunk.toString()));
    request.on("end", () => {
      const [, number] = /#(\d+)\?/.exec(body) ?? [];
      if (request.url !== "/v1/chat/completions" || !number) return void response.writeHead(404).end();
      const reply = JSON.stringify({
        id: `chatcmpl-${asked.push(number)}`,
        object: "chat.completion",
        created: 0,
        model: MODEL,
        choices: [
          { index: 0, message: { role: "assistant", content: `ticket ${number}` }, finish_reason: "stop" },
        ],
        usage: { prompt_tokens: 20, completion_tokens: 3, total_tokens: 23 },
      });
      const send = (): void => void response.setHeader("content-type", "application/json").end(reply);
      if (latencyMs > 0) setTimeout(send, latencyMs);
      else send();
    });
  });
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  const { port } = server.address() as AddressInfo;
  return { url: `http://127.0.0.1:${port}/v1`, asked, close: () => void server.close() };
}
