// Runs before the first paint, so that the theme and the sidebar never flash.
for (const name of ["theme", "sidebar"]) {
  const chosen = localStorage.getItem(`moorage:${name}`);
  if (chosen) document.documentElement.dataset[name] = JSON.parse(chosen);
}
