import { labelListSchema } from "@evalfarm/protocol";
import type { LabelStore } from "@evalfarm/ui/browser";
import { shellQuote } from "@evalfarm/util";

type Send = (path: string, method?: string, json?: object) => Promise<Response>;

/** Labels that the farm or `view` keeps. A trace's address is `runs/ID/attempt?…`. */
export function servedLabels(send: Send): LabelStore {
  return {
    async read(address) {
      const [, id = ""] = address.split("/");
      const { labels, me, folder } = labelListSchema.parse(await (await send(`runs/${id}/labels`)).json());
      const source = folder ? [folder] : [id, "--farm", new URL(".", location.href).href];
      return { labels, me, command: `evalfarm judge-score ${source.map(shellQuote).join(" ")}` };
    },
    async write(address, _trace, draft) {
      await send(address.replace("/attempt?", "/labels?"), "PUT", draft);
    },
  };
}
