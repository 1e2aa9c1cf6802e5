import { LABELS_SCHEMA_VERSION, wasGraded } from "@evalfarm/protocol";
import { type Report, toMarkdown } from "@evalfarm/ui";
import {
  ColumnStats,
  PACK_FOLDER,
  type Page,
  type Previewed,
  previewOf,
  reportHtml,
  withOpenLabels,
} from "@evalfarm/ui/pages";
import type { FolderWriter } from "../folder-writer.ts";
import { readAssets } from "./assets.ts";
import { PackWriter } from "./packs.ts";

/** Writes `index.html` with its packs, and `summary.md`. It takes one attempt at a time. */
export class PageWriter {
  readonly figures = new ColumnStats();
  readonly #folder: FolderWriter;
  readonly #previews: PackWriter;
  readonly #traces: PackWriter;
  #graded = 0;

  private constructor(folder: FolderWriter) {
    this.#folder = folder;
    this.#previews = new PackWriter("previews", folder);
    this.#traces = new PackWriter("traces", folder);
  }

  /** First deletes a resumed run's old page, whose trace addresses would point to the wrong attempts. */
  static async begin(folder: FolderWriter): Promise<PageWriter> {
    await folder.remove("index.html");
    await folder.remove(PACK_FOLDER);
    return new PageWriter(folder);
  }

  /**
   * Returns a promise only if it must be awaited, since one for each attempt takes as long as the rest.
   * @param whole the whole trace, as JSON or in parts.
   */
  add(column: string, trace: Previewed, whole: string | readonly object[]): Promise<void> | undefined {
    this.figures.add(column, trace);
    if (wasGraded(trace)) this.#graded += 1;
    this.#previews.add([previewOf(trace, column, this.#traces.add(whole))]);
    if (!this.#traces.isFull && !this.#previews.isFull) return undefined;
    return this.#traces.flush().then(() => this.#previews.flush());
  }

  /** @param run identifies the attempts, so that a browser keeps their labels apart from those of other reports. */
  async finish(page: Page, report: Report, run: string): Promise<void> {
    const inline = [...(await this.#previews.close()), ...(await this.#traces.close())];
    const labels = {
      schema_version: LABELS_SCHEMA_VERSION,
      run,
      graded: this.#graded,
      labels: [] as never[],
    } as const;
    const data = { labels, page: withOpenLabels(page, this.figures), previewPacks: this.#previews.count };
    await this.#folder.write("summary.md", toMarkdown(report));
    await this.#folder.write("index.html", reportHtml(data, report, inline, await readAssets("report")));
  }
}
