export { type Coordinator, startCoordinator } from "./coordinator.ts";
export { backUp, restore } from "./store/backup.ts";
export { openStore, openExistingStore } from "./store/store.ts";
export { sendResults } from "./reuse/packs.ts";
export { migrate } from "./store/migrate.ts";
