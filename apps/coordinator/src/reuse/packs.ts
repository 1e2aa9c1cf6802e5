import type { Readable } from "node:stream";
import type { Hash, ReuseSource } from "@evalfarm/protocol";
import { MIB, UserError } from "@evalfarm/util";
import { hashOf } from "@evalfarm/workspace";
import { FIRST_FORMAT_WITH_WORK } from "../store/migrations.ts";
import { openExistingStore } from "../store/store.ts";
import { TOO_OLD, blobsOfResult, mainSettingsOf, whyNoSource } from "./earlier-results.ts";

const PACK_CHARS = 4 * MIB;
const PACK_BLOBS = 5000;

export type BlobContents = Map<Hash, () => Readable | Uint8Array>;

/**
 * Sends the reusable results of a run in a private farm's store to another farm, one pack and its blobs at a time.
 * @throws UserError with the reason, if the run cannot be a source.
 */
export async function sendResults(
  folder: string,
  run: string,
  send: (blobs: BlobContents) => Promise<void>,
): Promise<ReuseSource> {
  const store = await openExistingStore(folder, "copier");
  try {
    if (store.db.format < FIRST_FORMAT_WITH_WORK) throw new UserError(TOO_OLD);
    const stored = await store.runs.find(run);
    const reason = stored ? whyNoSource(stored) : "its store lacks the run";
    if (!stored || reason) throw new UserError(reason ?? "");
    const blobs = store.blobs.ofProject(stored.owner.project);
    const packs: Hash[] = [];
    let text = "";
    let contents: BlobContents = new Map();
    const flush = async (): Promise<void> => {
      const pack = Buffer.from(text);
      const hash = hashOf(pack);
      packs.push(hash);
      await send(contents.set(hash, () => pack));
      [text, contents] = ["", new Map()];
    };
    for await (const { work, origin, body } of store.results.reusableOf(run)) {
      const hashes = await blobsOfResult(body, blobs).catch(() => null);
      if (!hashes || (await store.blobs.index.missing(stored.owner.project, hashes)).length > 0) continue;
      for (const hash of hashes) contents.set(hash, () => blobs.open(hash));
      text += `{"work":"${work}","origin":"${origin}","result":${body}}\n`;
      if (text.length >= PACK_CHARS || contents.size >= PACK_BLOBS) await flush();
    }
    if (text !== "") await flush();
    return { run, sent: { packs, settings: mainSettingsOf(stored) } };
  } finally {
    await store.close();
  }
}
