import { UserError } from "@evalfarm/util";
import { quoteCommand } from "../launcher/script.ts";

/** The kubelet sets these in every container, even with service links off. */
const API_SERVICE = ["SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTPS", "PORT"]
  .concat(["", "_PROTO", "_PORT", "_ADDR"].map((suffix) => `PORT_443_TCP${suffix}`))
  .map((name) => `KUBERNETES_${name}`);

/** Commands of sh that set these variables and remove the cluster's, and turn core dumps off as a pod's spec cannot. */
export function shellSetUp(env: Readonly<Record<string, string>>): string {
  const exports = Object.entries(env).map(([name, value]) => {
    if (/^[a-z_]\w*$/i.test(name)) return `export ${quoteCommand([`${name}=${value}`])}`;
    throw new UserError(`${JSON.stringify(name)} cannot be set in a pod: use only letters, digits and _.`);
  });
  return [`unset ${API_SERVICE.join(" ")}`, "ulimit -c 0", ...exports].join("; ");
}
