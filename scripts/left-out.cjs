// Stands in the bundle for what bundle.js leaves out. Fastify calls its two and undici constructs one, for nothing.
module.exports = () => {};
module.exports.CacheStorage = Object;
