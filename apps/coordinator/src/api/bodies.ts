import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { ApiRefusal } from "@evalfarm/protocol";
import { STOP_AT_FIRST_PROBLEM, describeExcess, excessInJson, listSome } from "@evalfarm/util";
import type { FastifyInstance, FastifyReply } from "fastify";
import type * as z from "zod";

/** Makes the API parse and validate JSON bodies in bounded memory. */
export function configureBodyParsing(api: FastifyInstance): void {
  // Allow keys like `__proto__`: users choose keys such as check names, and zod treats them as plain data.
  const parseBody = api.getDefaultJsonParser("ignore", "ignore");
  api.addContentTypeParser<string>("application/json", { parseAs: "string" }, (request, body, done) => {
    const excess = excessInJson(body);
    if (!excess) return void parseBody(request, body, done);
    done(new ApiRefusal(excess === "deep" ? 400 : 413, `The request's body ${describeExcess(excess)}.`));
  });
  api.setValidatorCompiler<z.ZodType>(({ schema, httpPart }) => (value: unknown) => {
    const parsed = schema.safeParse(value, STOP_AT_FIRST_PROBLEM);
    if (parsed.success) return { value: parsed.data };
    const problems = parsed.error.issues.map(
      ({ path, message }) => `${httpPart}/${path.join("/")} ${message}`,
    );
    return { error: new ApiRefusal(400, listSome(problems)) };
  });
}

/**
 * Sends an error at once, but ends the response only when the request has ended. Closing the connection during an
 * upload gives the client EPIPE or a reset, and many clients then never read the response.
 */
export function sendError(reply: FastifyReply, message: string): FastifyReply {
  const { raw } = reply.request;
  const answer = Buffer.from(JSON.stringify({ message }));
  async function* answerThenWait(): AsyncGenerator<Buffer> {
    yield answer;
    await finished(raw.resume()).catch(() => undefined);
  }
  return reply
    .type("application/json; charset=utf-8")
    .header("content-length", answer.length)
    .send(raw.complete ? answer : Readable.from(answerThenWait()));
}
