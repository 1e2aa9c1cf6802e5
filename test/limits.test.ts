import { execFile, execFileSync } from "node:child_process";
import { truncateSync } from "node:fs";
import { Readable } from "node:stream";
import { promisify } from "node:util";
import { FarmClient } from "@evalfarm/client";
import { GIB, LIMITS, MIB } from "@evalfarm/util";
import { expect, onTestFinished, test } from "vitest";
import { DRIVERS, evalfarm, sweep } from "./support/cli.ts";
import { evalFolder, range, shellEval } from "./support/eval-folder.ts";
import { ADMIN_TOKEN, numbers, sharedFarm } from "./support/shared-farm.ts";

/** Node aborts if it exceeds this heap limit. */
const UNDER_A_CAP = ["prlimit", `--data=${GIB}`];
const DEEP = 60_000_000;

type Make = (path: string) => string | void;

const sparse: Make = (path) => truncateSync(path, 64 * GIB);
/** An entry of 1,200 MiB, whose headers declare `size` bytes. One compressed MiB is repeated, which is far quicker. */
const zipOfZeros =
  (size: number): Make =>
  (path) => {
    const program = `import struct, sys, zipfile, zlib
mebibyte, packer, crc = bytes(1 << 20), zlib.compressobj(wbits=-15), 0
for _ in range(1200): crc = zlib.crc32(mebibyte, crc)
packed = (packer.compress(mebibyte) + packer.flush(zlib.Z_FULL_FLUSH)) * 1200 + packer.flush()
with zipfile.ZipFile(sys.argv[1], "w") as z: z.writestr("header.json", packed)
data = bytearray(open(sys.argv[1], "rb").read())
for method in 8, data.rindex(b"PK\\1\\2") + 10:
    struct.pack_into("<H", data, method, zipfile.ZIP_DEFLATED)
    struct.pack_into("<III", data, method + 6, crc, len(packed), ${size})
open(sys.argv[1], "wb").write(data)`;
    execFileSync("python3", ["-c", program, path]);
  };
const list = (item: string, count: number) => `[${`${item},`.repeat(count - 1)}${item}]`;
/** Each list is within its limit. */
const lists = (item: string, count = 20) => list(list(item, LIMITS.entries), count);
const tagOf = (attributes: number) =>
  `<a${range(attributes)
    .map((n) => ` a${n}=""`)
    .join("")}/>`;
const WIDE = /over 1,000,000 entries/;
const LARGE = /too many values.*512 MiB/;
const aliases = range(30).map((n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]\n`);
const axes = range(40).map((n) => `k${n} = [1, 2]\n`);

test.each<[command: string, file: string, refusal: RegExp, make: Make]>([
  ["review-inputs", "huge.csv", /at most 256 MiB/, sparse],
  ["review-inputs", "huge.yaml", /at most 8 MiB/, sparse],
  ["review-inputs", "many.csv", /over 1,000,000 cases/, () => `input\n${"a\n".repeat(30 * LIMITS.cases)}`],
  ["review-inputs", "many.jsonl", /over 1,000,000 cases/, () => "{}\n".repeat(30 * LIMITS.cases)],
  ["review-inputs", "one-over.json", WIDE, () => list("{}", LIMITS.cases + 1)],
  ["review-inputs", "many.json", WIDE, () => list("{}", 30 * LIMITS.cases)],
  ["review-inputs", "many.yaml", LARGE, () => list("{}", LIMITS.cases + 1)],
  ["review-inputs", "wide.csv", WIDE, () => `input\n${"ab,".repeat(30 * LIMITS.entries)}`],
  ["review-inputs", "dense.csv", LARGE, () => `input\n${`${"ab,".repeat(99)}\n`.repeat(400_000)}`],
  ["review-inputs", "dense.json", LARGE, () => `[{"input": ${lists("{}")}}]`],
  ["review-inputs", "dense.jsonl", LARGE, () => `{"input": ${list("{}", 1000)}}\n`.repeat(20_000)],
  ["review-inputs", "deep.jsonl", /100 levels/, () => `{"input": ${"[".repeat(DEEP)}`],
  ["review-inputs", "deep.yaml", /100 levels/, () => `- input: ${"[".repeat(100_000)}${"]".repeat(100_000)}`],
  [
    "review-inputs",
    "aliases.yaml",
    /fewer aliases/,
    () => `a0: &a0 x\n${aliases.join("")}cases: [input: *a30]`,
  ],
  ["sweep --dry-run", "huge.toml", /at most 1 MiB/, sparse],
  ["sweep --dry-run", "deep.toml", /line 1.*nested/, () => `run = ${"[".repeat(MIB / 2)}`],
  ["sweep --dry-run", "matrix.toml", /the limit is 1000/, () => `[matrix]\n${axes.join("")}`],
  ["eval-health", "huge.json", /at most 256 MiB/, sparse],
  ["eval-health", "deep.json", /100 levels/, () => `{"eval": ${"[".repeat(DEEP)}`],
  ["eval-health", "dense.json", LARGE, () => `{"eval": [NaN, ${lists("{}")}]}`],
  [
    "eval-health",
    "wrong.json",
    /samples\[0\].input/,
    () =>
      `{"status": "success", "eval": {}, "samples": ${list(`{"id": 1, "input": ${list("0", 10_000)}}`, 500)}}`,
  ],
  ["eval-health", "wide.xml", WIDE, () => `<testsuite>${"<a/>".repeat(10_000_000)}`],
  ["eval-health", "dense.xml", LARGE, () => `<testsuite>${`<b>${"<a/>".repeat(1000)}</b>`.repeat(10_000)}`],
  [
    "eval-health",
    "attributes.xml",
    LARGE,
    () => `<testsuite>${`<b>${tagOf(26).repeat(1000)}</b>`.repeat(1000)}`,
  ],
  ["eval-health", "controls.xml", LARGE, () => `<testsuite>${"\r".repeat(DEEP)}`],
  ["eval-health", "deep.xml", /more than 100 deep/, () => "<testsuite>".repeat(DEEP / 10)],
  ["eval-health", "entities.xml", /never expanded/, () => '<!DOCTYPE a [<!ENTITY b "&c;&c;">]><a>&b;</a>'],
  ["eval-health", "expands.eval", /at most 256 MiB/, zipOfZeros(1200 * MIB)],
  ["eval-health", "lies.eval", /cannot be read/, zipOfZeros(100)],
])("under a memory cap, %s refuses %s", async (command, file, refusal, make) => {
  const folder = evalFolder({ [file]: "" });
  const content = make(folder.path(file));
  if (content) folder.write(file, content);
  const { code, stderr } = await evalfarm([...command.split(" "), file], {
    cwd: folder.root,
    through: UNDER_A_CAP,
  });
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(refusal) });
  expect(stderr).toContain(file);
});

test("under a memory cap, an app's answer of too many values is its failure", async () => {
  const config = '[sandbox]\noutput_limit = "64m"';
  const folder = shellEval('cp answer "$1"', numbers(1), config, {
    "workspace/answer": `{"output": ${lists("{}", 8)}}`,
  });
  folder.replace("eval.toml", '"app.sh"', '"app.sh", "{output}"');
  await sweep(folder, [], { through: UNDER_A_CAP });
  expect(folder.rows()).toMatchObject([{ status: "crashed" }]);
  expect(folder.read("out/attempts.jsonl")).toMatch(LARGE);
});

test.each(DRIVERS)(
  "under a memory cap, a file that expands to 64 GiB does not leave a %s sandbox",
  async (driver) => {
    const folder = shellEval("truncate -s 64G holes; cat", numbers(1), 'collect = ["holes"]');
    await sweep(folder, ["--driver", driver], { through: UNDER_A_CAP });
    expect(folder.rows()).toMatchObject([{ status: "output_too_large" }]);
  },
);

test("under a memory cap, a coordinator refuses a huge upload and huge, dense or deep JSON, and goes on", async () => {
  const farm = await sharedFarm(
    {},
    { operator: '[coordinator]\nupload_limit = "8m"', through: () => UNDER_A_CAP },
  );
  const send = async (method: string, path: string, type: string, body: RequestInit["body"]) => {
    const headers = { authorization: `Bearer ${ADMIN_TOKEN}`, "content-type": `application/${type}` };
    const stop = new AbortController();
    const reply = await fetch(`${farm.url}/v1/projects/default/blobs/${path}`, {
      method,
      headers,
      body,
      duplex: "half",
      signal: stop.signal,
    });
    const answer = `${reply.status} ${await reply.text()}`;
    stop.abort();
    return answer;
  };
  const mebibyte = Buffer.alloc(MIB, " ");
  const overTheCap = Readable.from(range(2048).map(() => mebibyte));
  const endlessJson = new ReadableStream({ start: (body) => body.enqueue(Buffer.alloc(64 * MIB + 1, " ")) });

  expect(await send("PUT", "0".repeat(64), "octet-stream", overTheCap)).toMatch(/^413 .*8 MiB/);
  expect(await send("POST", "missing", "json", endlessJson)).toMatch(/^413 .*too large.*64 MiB/);
  expect(await send("POST", "missing", "json", lists("{}"))).toMatch(/^413 .*too many values/);
  expect(await send("POST", "missing", "json", `{"hashes": ${list('""', LIMITS.entries)}}`)).toMatch(
    /^400 .*hashes.0 .{0,99}$/,
  );
  expect(await send("POST", "missing", "json", "[".repeat(DEEP))).toMatch(/^400 .*nested/);
  expect(await send("POST", "missing", "json", '{"hashes": []}')).toBe('200 {"hashes":[]}');
});

/** urllib reads nothing until it has sent everything, and asks for the connection to be closed. */
const SEND_THEN_READ = `import sys, urllib.error, urllib.request
url, token = sys.argv[1:]
whole = b" " * (80 << 20)
for method, path, kind in [("POST", "missing", "json"), ("PUT", "0" * 64, "octet-stream")]:
    for body, bearer in [(whole, token), (iter([whole]), token), (whole, "wrong")]:
        headers = {"authorization": "Bearer " + bearer, "content-type": "application/" + kind}
        try: urllib.request.urlopen(urllib.request.Request(url + path, body, headers, method=method))
        except urllib.error.HTTPError as refusal: print(refusal.code, refusal.read().decode())`;

test("a client that is still uploading is told why it was rejected", async () => {
  const farm = await sharedFarm({}, { operator: '[coordinator]\nupload_limit = "8m"' });
  const args = ["-c", SEND_THEN_READ, `${farm.url}/v1/projects/default/blobs/`, ADMIN_TOKEN];
  const { stdout } = await promisify(execFile)("python3", args, { env: { PATH: process.env.PATH } });
  const [json, upload, token] = [/^413 .*64 MiB/, /^413 .*upload_limit of 8 MiB/, /^401 .*token/];
  expect(stdout.trim().split("\n")).toEqual(
    [json, json, token, upload, upload, token].map((answer) => expect.stringMatching(answer)),
  );

  const client = new FarmClient({ address: farm.url, token: ADMIN_TOKEN, retryForMs: 0 });
  onTestFinished(() => client.close());
  const huge = " ".repeat(80 * MIB);
  await expect(client.missingBlobs("default", [huge])).rejects.toThrow("64 MiB");
  await expect(client.upload("default", "0".repeat(64), () => Buffer.from(huge))).rejects.toThrow("8 MiB");
  expect(await client.missingBlobs("default", [])).toEqual([]);
});
