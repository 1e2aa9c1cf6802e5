import { startViewer } from "@evalfarm/coordinator/viewer";
import { stderrLogger } from "../farm/log.ts";
import { catchInterruption, whenAborted } from "../interruption.ts";
import { login } from "../submission/provenance.ts";
import { Output } from "../terminal/output.ts";

export async function viewCommand(folder: string, { port }: { port: number }): Promise<void> {
  const interruption = catchInterruption();
  const viewer = await startViewer(folder, port, login() ?? "local", stderrLogger());
  const output = new Output({});
  output.result(viewer.address);
  output.note(`Open that address to browse the runs in ${folder}. Ctrl-C stops the server.`);
  await whenAborted(interruption);
  await viewer.close();
}
