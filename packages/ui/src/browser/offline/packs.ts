import type { Preview } from "@evalfarm/protocol";
import { PACK_CALLBACK, PACK_FOLDER, type Trace, packName } from "../../pages/page.ts";
import { recordsIn } from "../../pages/record-lines.ts";
import { type AttemptSource, batchesOf } from "../source.ts";

/** Enough for two traces side by side. lru-cache would add 30% to the script in every report. */
const CACHED_PACKS = 2;

const delivered = new Map<string, string>();
Object.assign(window, { [PACK_CALLBACK]: (name: string, base64: string) => delivered.set(name, base64) });

async function fromFile(name: string): Promise<string> {
  const path = `${PACK_FOLDER}/${name}.js`;
  const script = Object.assign(document.createElement("script"), { src: path });
  await new Promise((resolve) => {
    script.onload = script.onerror = resolve;
    document.head.append(script);
  });
  script.remove();
  const base64 = delivered.get(name);
  delivered.delete(name);
  if (base64 !== undefined) return base64;
  throw new Error(
    `${path} is missing or damaged. A large report needs its ${PACK_FOLDER} folder beside index.html.`,
  );
}

async function openPack(name: string): Promise<ReadableStream<Uint8Array>> {
  const binary = atob(document.getElementById(name)?.textContent ?? (await fromFile(name)));
  const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  return new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
}

/** The attempts in the page itself, and in the files beside it. */
export function packedSource(previewPacks: number): AttemptSource {
  let kept: { name: string; lines: Promise<string[]> }[] = [];
  const linesIn = (name: string): Promise<string[]> => {
    const pack = kept.find((other) => other.name === name) ?? {
      name,
      lines: openPack(name).then(async (stream) => (await new Response(stream).text()).split("\n")),
    };
    kept = [pack, ...kept.filter((other) => other !== pack)].slice(0, CACHED_PACKS);
    return pack.lines;
  };
  return {
    async *previews() {
      // Previews come in the order of their traces, and name only their line.
      let [line, index] = ["", 0];
      const withIndex = (preview: Preview): Preview => {
        [line, index] = [preview.trace, preview.trace === line ? index + 1 : 0];
        return Object.assign(preview, { trace: `${line}:${index}` });
      };
      for (let number = 1; number <= previewPacks; number += 1) {
        yield* batchesOf(await openPack(packName("previews", number)), (text) =>
          recordsIn<Preview>(text).map(withIndex),
        );
      }
    },
    async trace(address) {
      const [number = 0, line = 0, index = 0] = address.split(":").map(Number);
      return recordsIn((await linesIn(packName("traces", number)))[line] ?? "")[index] as Trace;
    },
  };
}
