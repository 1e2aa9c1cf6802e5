import { render } from "preact";
import type { OfflineData } from "../../pages/page.ts";
import { ReportView } from "../report-view.tsx";
import { packedSource } from "./packs.ts";
import { storedLabels } from "./stored-labels.ts";

const { page, previewPacks, labels } = JSON.parse(
  document.getElementById("data")?.textContent ?? "",
) as OfflineData;
const root = document.getElementById("root");
const main = (
  <main>
    <ReportView page={page} source={{ ...packedSource(previewPacks), labels: storedLabels(labels) }} />
  </main>
);
if (root) render(main, root);
