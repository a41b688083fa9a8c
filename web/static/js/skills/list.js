// Handles /skills: enabling and disabling skills, importing a zip, and restoring a deleted skill.

import { $, onMachine, request } from "../frame/page.js";
import { showError, toast, toastOnNextPage } from "../frame/toasts.js";
import { askForName, handlers, pageOf, upload } from "./common.js";

const filter = $("#skill-filter");
const refresh = () => filter.requestSubmit();

function query(...names) {
  const given = [...new FormData(filter)].filter(([name, value]) => value && names.includes(name));
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

async function importZip(zip, options = {}) {
  const skill = await upload(`/api/skills/import?${new URLSearchParams({ ...options, ...onMachine() })}`, "POST", zip);
  toastOnNextPage(`Imported ${skill.name}`);
  location.assign(pageOf(skill, query("workspace", "machine")));
}

Object.assign(handlers, {
  import: () => $("#zip").click(),

  async enable({ dataset, checked }) {
    await request(`/api${dataset.at}`, { method: "PATCH", json: { disabled: !checked } });
    refresh();
  },

  async restore({ dataset }) {
    const { name } = await (await request(`/api/skills/versions/${dataset.version}/restore`, { method: "POST" })).json();
    toast(`Restored ${name}`);
    refresh();
  },
});

/** "Replace mine" shows only while the field holds the name that was refused, so it replaces the skill that is named. */
function offerToReplace(error, name) {
  const field = $("#naming input");
  field.oninput = () => ($("[data-do=replace]").hidden = error.code !== "exists" || field.value.trim() !== name);
  field.oninput();
}

function askHowToImport(zip, error) {
  askForName(async (name, button) => {
    try {
      await importZip(zip, { ...(name && { name }), replace: button === "replace" });
    } catch (failure) {
      offerToReplace(failure, name);
      throw failure;
    }
  }, error.message);
  offerToReplace(error, "");
}

$("#zip").onchange = ({ target }) => {
  const [zip] = target.files;
  target.value = "";
  importZip(zip).catch((error) => (["exists", "unnamed"].includes(error.code) ? askHowToImport(zip, error) : showError(error)));
};

filter.addEventListener("input", () => {
  history.replaceState(null, "", location.pathname + query("q", "source", "workspace", "machine"));
  $(".skills .lead a").search = query("workspace", "machine");
});

// The agent and other editors change skills too.
addEventListener("focus", refresh);
addEventListener("pageshow", ({ persisted }) => persisted && refresh());
