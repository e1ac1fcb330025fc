// The build bundles `app.js` with what it imports, npm packages included.
// The host's interfaces stay out, since the server provides them.

export default { external: [/^tidegate:/, /^wasi:/] };
