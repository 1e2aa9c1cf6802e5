import type { Identity } from "@evalfarm/protocol";
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { FarmApi } from "./api.ts";

/** The element that gets the focus when another screen opens. */
export const TOP_ID = "top";

/** Whether `view` serves the page, over local folders and with no sign-in. */
export const IS_LOCAL = document.getElementById("root")?.dataset["source"] === "folders";

interface UserSession {
  api: FarmApi;
  identity: Identity;
}

export const SessionContext = createContext<UserSession | null>(null);

export function useSession(): UserSession {
  const session = useContext(SessionContext);
  if (!session) throw new Error("Nobody is signed in.");
  return session;
}
