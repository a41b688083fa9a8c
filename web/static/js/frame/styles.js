// Loads a style sheet on first use.

const loads = new Map();

/** Takes a path from static/css, and resolves when the sheet applies or has failed. The next call tries a failed one again. */
export function loadStyles(path) {
  if (!loads.has(path)) {
    loads.set(path, new Promise((resolve) => {
      const href = new URL(`../../css/${path}`, import.meta.url);
      const onerror = () => resolve(loads.delete(path));
      document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href, onload: resolve, onerror }));
    }));
  }
  return loads.get(path);
}
