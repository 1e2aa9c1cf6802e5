// Imported lazily and by name, so that the bundle leaves out the rest of undici.
export { Pool } from "undici";
