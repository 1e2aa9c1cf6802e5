import { type GradeLabel, type LabelFile, attemptKey, labelOf } from "@evalfarm/protocol";
import type { LabelStore } from "../source.ts";

/** A page on disk can write no file, so the browser keeps its labels. Each has its own key, so that tabs cannot clash. */
export function storedLabels(empty: LabelFile): LabelStore {
  const prefix = `evalfarm label ${empty.run} `;
  return {
    async read() {
      const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
      const labels = keys.map((key) => JSON.parse(localStorage.getItem(key) ?? "") as GradeLabel);
      return Promise.resolve({
        labels,
        file: { ...empty, labels },
        me: null,
        command: "evalfarm judge-score labels.json",
      });
    },
    async write(_address, trace, draft) {
      const key = prefix + attemptKey(trace);
      if (draft.verdict === null) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify(labelOf(trace, draft, null)));
      return Promise.resolve();
    },
  };
}
