import { crc32, deflateRawSync } from "node:zlib";
import { MIB, UserError } from "@evalfarm/util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseResults } from "../parse-results.ts";

const HEADER = '{"status":"success","eval":{"model":"m"}}';
const FIRST =
  '{"id":"a","epoch":1,"input":"ticket ticket ticket ticket ticket","target":"billing","output":{"completion":"billing billing billing billing"},"scores":{"match":{"value":"C"},"tone":{"value":NaN}}}';
/** FIRST in two frames from the zstd command, since Node 20 has no encoder. */
const FIRST_ZSTD = Buffer.from(
  "KLUv/SRU/QEAVAN7ImlkIjoiYSIsImVwb2NoIjoxLCJpbnB1dCI6InRpY2tldCAiLCJ0YXJnZWJpbGxpbmciLAIAUQWcCssT2YO+myi1L/0EWG0CAOKEEBegpxkDo3/Lzy2kAmJl176DdZowSQCPA7tLCrmU+tgB26ewFF72wGhBL7s4QprisQ+CdBBPYDvl0UMCpXnZqghVeQIAwGkUrC5ka+8yEQ==",
  "base64",
);
const SECOND = '{"id":"../b","epoch":1,"input":"Où?","scores":{"match":{"value":"I"}}}';

interface Entry {
  path: string;
  method: number;
  packed: Buffer;
  size: number;
  crc: number;
}

function entry(path: string, text: string, method = 8): Entry {
  const raw = Buffer.from(text);
  const stored = () => zstdFrame([Buffer.concat([fields([3, (raw.length << 3) | 1]), raw])]);
  const packed =
    method === 8 ? deflateRawSync(raw) : method === 0 ? raw : text === FIRST ? FIRST_ZSTD : stored();
  return { path, method, packed, size: raw.length, crc: crc32(raw) };
}

/** Little-endian numbers, each with its width in bytes. */
function fields(...values: [width: number, value: number][]) {
  return Buffer.concat(
    values.map(([width, value]) => {
      const bytes = Buffer.alloc(width);
      bytes.writeUIntLE(value, 0, Math.min(width, 6));
      return bytes;
    }),
  );
}

function zstdFrame(blocks: Buffer[], windowLog = 21) {
  return Buffer.concat([fields([4, 0xfd2fb528], [1, 0], [1, (windowLog - 10) << 3]), ...blocks]);
}

function zip(entries: Entry[], zip64 = false) {
  const [bodies, directory]: [Buffer[], Buffer[]] = [[], []];
  const wide = (value: number) => (zip64 ? 0xffffffff : value);
  let offset = 0;
  for (const { path, method, packed, size, crc } of entries) {
    const name = Buffer.from(path);
    const extra = zip64 ? fields([2, 1], [2, 24], [8, size], [8, packed.length], [8, offset]) : fields();
    const common = fields(
      [2, 45],
      [2, 0],
      [2, method],
      [4, 0],
      [4, crc],
      [4, wide(packed.length)],
      [4, wide(size)],
      [2, name.length],
      [2, extra.length],
    );
    directory.push(fields([4, 0x02014b50], [2, 45]), common, fields([10, 0], [4, wide(offset)]), name, extra);
    bodies.push(Buffer.concat([fields([4, 0x04034b50]), common, name, extra, packed]));
    offset += bodies.at(-1)!.length;
  }
  const [listing, count] = [Buffer.concat(directory), entries.length];
  const end64 = [
    fields([4, 0x06064b50], [8, 44], [12, 0], [8, count], [8, count], [8, listing.length], [8, offset]),
    fields([4, 0x07064b50], [4, 0], [8, offset + listing.length], [4, 1]),
  ];
  const end = fields(
    [4, 0x06054b50],
    [4, 0],
    [2, count],
    [2, count],
    [4, listing.length],
    [4, wide(offset)],
    [2, 0],
  );
  return Buffer.concat([...bodies, listing, ...(zip64 ? end64 : []), end]);
}

const entries = (method: number) => [
  entry("samples/a_epoch_1.json", FIRST, method),
  entry("samples/../b_epoch_1.json", SECOND, method),
  entry("header.json", HEADER, method),
];
const parse = (content: Buffer) => parseResults(content, { name: "out.eval", threshold: 1, format: "auto" });
const JSON_LOG = Buffer.from(HEADER.replace(/}$/, `,"samples":[${SECOND},${FIRST}]}`));

const ARCHIVES = [
  ["deflate", zip(entries(8))],
  ["Zstandard", zip(entries(93))],
  ["stored", zip(entries(0))],
  ["zip64", zip(entries(93), true)],
] as const;

test.each(ARCHIVES)("a %s archive gives what the JSON log gives", async (_, archive) => {
  const results = await parse(archive);
  expect(results).toEqual(await parse(JSON_LOG));
  expect(results.attempts.map(({ checks }) => checks)).toEqual([
    { match: { pass: false } },
    { match: { pass: true }, tone: { pass: null } },
  ]);
});

test.each([...ARCHIVES, ["JSON", JSON_LOG] as const])(
  "a %s log is refused wherever it is cut off",
  async (_, whole) => {
    for (let length = 0; length < whole.length; length += 1) {
      const refusal = parse(whole.subarray(0, length));
      await expect(refusal).rejects.toThrow(UserError);
      await expect(refusal).rejects.toThrow(/cut off/);
    }
  },
);

test("a later entry supersedes an earlier one", async () => {
  const { attempts } = await parse(
    zip([entry("samples/a_epoch_1.json", FIRST.replace('"C"', '"I"')), ...entries(8)]),
  );
  expect(attempts.map(({ status }) => status)).toEqual(["failed", "passed"]);
});

test("a log with a start and no header is incomplete", async () => {
  const archive = zip([entry("_journal/start.json", '{"eval":{}}'), entry("samples/a_epoch_1.json", FIRST)]);
  expect((await parse(archive)).incomplete).toMatch(/"started"/);
});

test("a sample whose path is damaged is reported, and not skipped", async () => {
  const archive = zip(entries(8));
  archive.write("x", archive.lastIndexOf("samples/a"));
  await expect(parse(archive)).rejects.toThrow(/is damaged/);
});

const withSamples = (...changes: Partial<Entry>[]) =>
  zip([
    entry("header.json", HEADER),
    ...changes.map((change, index) => ({ ...entry(`samples/${index}.json`, FIRST), ...change })),
  ]);
/** Blocks of one repeated space, 128 KiB each. */
const spaces = (count: number) =>
  Array.from({ length: count }, (_, index) =>
    fields([3, ((2 ** 17) << 3) | 2 | Number(index === count - 1)], [1, 32]),
  );

test.each([
  ["not an Inspect log", zip([entry("results.xml", "<testsuites/>")])],
  ["has no samples", withSamples()],
  ["does not match its checksum", withSamples({ crc: 1 })],
  ["method 12", withSamples({ method: 12 })],
  ["may have at most 256 MiB", withSamples({ size: 257 * MIB })],
  ["may have at most 2 GiB", withSamples(...Array.from({ length: 9 }, () => ({ size: 250 * MIB })))],
  ["cannot be read", withSamples({ packed: deflateRawSync(Buffer.alloc(8 * MIB)) })],
  ["larger than it declares", withSamples({ method: 93, packed: zstdFrame(spaces(4)) })],
  [
    "out of all proportion",
    withSamples({ method: 93, size: 200 * MIB, packed: zstdFrame(spaces(80_000), 30) }),
  ],
])('a bad archive is refused with "%s"', async (message, archive) => {
  await expect(parse(archive)).rejects.toThrow(UserError);
  await expect(parse(archive)).rejects.toThrow(message);
});

test.each(ARCHIVES)(
  "a %s archive with damaged bytes is refused by name, or gives the same",
  async (_, whole) => {
    const results = await parse(whole);
    const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 255));
    const property = fc.asyncProperty(
      fc.array(fc.tuple(fc.nat(), byte), { minLength: 1, maxLength: 3 }),
      async (edits) => {
        const damaged = Buffer.from(whole);
        for (const [at, value] of edits) damaged[at % damaged.length] = value;
        const outcome = await parse(damaged).catch((error: unknown) => error);
        if (outcome instanceof UserError) expect(outcome.message).toContain("out.eval");
        else expect(outcome).toEqual(results);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 100) });
  },
);

test("an archive of too many files is refused before they are listed", async () => {
  const archive = zip(entries(8), true);
  archive.writeUInt32LE(1_000_001, archive.indexOf("PK\x06\x06") + 32);
  await expect(parse(archive)).rejects.toThrow("over 1,000,000 files");
});
