import { type JSX, render } from "preact";
import type { OfflineData } from "../../pages/page.ts";
import { restorePlacesOnBack } from "../place.ts";
import { ReportView } from "../report-view.tsx";
import { useTitle } from "../router.tsx";
import { packedSource } from "./packs.ts";
import { storedLabels } from "./stored-labels.ts";

const { page, previewPacks, labels } = JSON.parse(
  document.getElementById("data")?.textContent ?? "",
) as OfflineData;
const root = document.getElementById("root");
const source = { ...packedSource(previewPacks), labels: storedLabels(labels) };

function Report(): JSX.Element {
  useTitle(page.title);
  return (
    <main>
      <ReportView page={page} source={source} />
    </main>
  );
}

restorePlacesOnBack();
if (root) render(<Report />, root);
