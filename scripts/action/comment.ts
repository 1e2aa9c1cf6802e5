import * as z from "zod";

/** GitHub refuses a comment of over 65,536 characters. */
const MAX_BODY_BYTES = 65_000;
const PAGE_SIZE = 100;
const TIMEOUT_MS = 60_000;

const userSchema = z.object({ login: z.string(), type: z.string() });
const commentsSchema = z.array(
  z.object({ id: z.int(), body: z.string().default(""), user: userSchema.nullable() }),
);

export interface CommentThread {
  api: string;
  repository: string;
  pullRequest: number;
  token: string;
}

async function request(thread: CommentThread, method: string, path: string, body?: object): Promise<unknown> {
  const response = await fetch(`${thread.api}${path}`, {
    method,
    headers: {
      accept: "application/vnd.github+json",
      authorization: `Bearer ${thread.token}`,
      "content-type": "application/json",
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (!response.ok) throw new Error(`GitHub answered ${response.status} to ${method} ${path}`);
  return response.json();
}

/** Anyone can copy the marker into a comment, so the author must match too. */
async function findComment(thread: CommentThread, path: string, marker: string): Promise<number | undefined> {
  // The token of a workflow or an app has no user, and comments as a bot.
  const self = userSchema.safeParse(await request(thread, "GET", "/user").catch(() => null)).data;
  for (let page = 1; ; page += 1) {
    const comments = commentsSchema.parse(
      await request(thread, "GET", `${path}?per_page=${PAGE_SIZE}&page=${page}`),
    );
    const own = comments.find(
      ({ body, user }) =>
        body.startsWith(marker) && (self ? user?.login === self.login : user?.type === "Bot"),
    );
    if (own || comments.length < PAGE_SIZE) return own?.id;
  }
}

/** Cuts between lines, since an escape that is cut in two would no longer protect its text. */
function fitted(markdown: string): string {
  const bytes = Buffer.from(markdown);
  if (bytes.length <= MAX_BODY_BYTES) return markdown;
  const kept = bytes.subarray(0, bytes.lastIndexOf("\n", MAX_BODY_BYTES) + 1);
  return `${kept.toString()}\nThe rest is in the job's summary.\n`;
}

/** Writes the comment of the gate with this `key`, in place of its earlier one. */
export async function keepComment(thread: CommentThread, key: string, markdown: string): Promise<void> {
  const marker = `<!-- evalfarm gate ${key} -->`;
  const issues = `/repos/${thread.repository}/issues`;
  const comments = `${issues}/${thread.pullRequest}/comments`;
  const id = await findComment(thread, comments, marker);
  const body = { body: `${marker}\n${fitted(markdown)}` };
  await (id
    ? request(thread, "PATCH", `${issues}/comments/${id}`, body)
    : request(thread, "POST", comments, body));
}
