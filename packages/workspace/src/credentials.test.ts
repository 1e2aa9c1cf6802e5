import { expect, test } from "vitest";
import { credentialsIn } from "./credentials.ts";

const RANDOM = "q7Lm2Xv9".repeat(5);
const AWS = `AKIA${RANDOM.slice(0, 16).toUpperCase()}`;

test.each([
  ["app.py", `client = OpenAI(api_key="sk-proj-${RANDOM}")`, `sk-proj-${RANDOM}`],
  ["notes.md", `Use ${AWS} for the bucket.`, AWS],
  ["key.json", `"-----BEGIN PRIVATE KEY-----\\n${RANDOM}\\n-----END PRIVATE KEY-----\\n"`, RANDOM],
  ["db.yml", "  password: hunter-two\n", "hunter-two"],
  ["settings.py", 'DB_PASSWORD = "Tr0ub4dor"', "Tr0ub4dor"],
  ["run.sh", "export SERVICE_TOKEN=abc123def\n", "abc123def"],
  ["vars", "STRIPE_KEY=abcDEF123456", "abcDEF123456"],
  ["remote.cfg", `url = https://${RANDOM}@git.internal/app`, RANDOM],
  ["db.toml", 'url = "postgres://app:pw4prod@db/main"', "pw4prod"],
])("%s: %s contains a credential", (path, text, value) => {
  expect(credentialsIn(path, text).map((found) => found.value)).toContain(value);
});

test.each([
  ["app.py", 'client = OpenAI(api_key="not-needed", token=os.environ["HF_TOKEN"])'],
  ["app.py", 'if text.startswith("-----BEGIN PRIVATE KEY-----"): parse(text)'],
  ["app.py", 'token = tokens.pop()\nenv = {"api_key": "OPENAI_API_KEY"}'],
  ["README.md", "Set it to AKIAIOSFODNN7EXAMPLE, or sk-ant-xxxxxxxxxxxxxxxxxxxxxxxx."],
  ["prompt.md", "Forgot password: account\nSee the task-description-for-the-support-agent."],
  ["intents.json", '{"reset_password": "account", "pad_token": "endoftext", "password": "required"}'],
  ["app.py", 'SORT_KEY = "created_at_descending"'],
  ["config.yml", "api_key: ${API_KEY}\nmax_token: 100000\neos_token: '<|endoftext|>'"],
])("%s: %s contains no credential", (path, text) => {
  expect(credentialsIn(path, text)).toEqual([]);
});
