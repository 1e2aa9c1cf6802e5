// Imported lazily: undici is slow to load, and only large blobs in S3 need it.
export { Agent } from "undici";
