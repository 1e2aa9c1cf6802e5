// Imported lazily: undici is slow to load, and many commands need no farm.
export { Agent, Pool } from "undici";
