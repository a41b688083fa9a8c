// Sends session files one after another, and tells what became of each.

import { $, $$, base, clone, onMachine } from "../frame/page.js";
import { humanSize, upload } from "../frame/upload.js";

const page = $("#import");
const { limit } = page.dataset;
const OUTCOMES = { imported: "imported", known: "already here", refused: "not imported" };
let queue = Promise.resolve();

function setStatus(row, state, message) {
  row.className = state;
  $("small", row).textContent = message;
  const count = (kind) => $$(`#imports > ${kind}`).length;
  const [all, remaining] = [count("li"), count(":is(.waiting, .busy)")];
  const sums = Object.entries(OUTCOMES).flatMap(([kind, label]) => (count(`.${kind}`) ? `${count(`.${kind}`)} ${label}` : []));
  $("#import-total").textContent = remaining ? `Importing ${all - remaining + 1} of ${all}` : sums.join(", ");
}

function show(row, { status, json: { id, title, workspace, notes } }) {
  Object.assign($("a", row), { href: `${base}/s/${id}`, textContent: title });
  $(".notes", row).append(...notes.map((textContent) => Object.assign(document.createElement("p"), { textContent })));
  setStatus(row, ...(status === 201 ? ["imported", `Imported · ${workspace}`] : ["known", "Already here"]));
}

async function send(row, file, query) {
  if (file.size > limit) return setStatus(row, "refused", `That is too large: the limit is ${humanSize(limit)}.`);
  const bar = $("progress", row);
  const onSent = () => {
    bar.removeAttribute("value");
    setStatus(row, "busy", "Reading");
  };
  setStatus(row, "busy", "Sending");
  show(row, await upload("POST", `${base}/api/sessions/import?${query}`, file, { bar, onSent }));
}

function add(files) {
  if (!files.length) $("#import-total").textContent = "That folder holds no .jsonl files.";
  const query = new URLSearchParams({ skip_known: true, ...onMachine() });
  for (const file of files) {
    const row = clone("#import-row");
    Object.assign($("a", row), { textContent: file.name, title: file.name });
    $("#imports").append(row);
    queue = queue.then(() => send(row, file, query)).catch(({ message }) => setStatus(row, "refused", message));
  }
}

const isSession = ({ name }) => /\.jsonl$/i.test(name);

async function filesIn(entry) {
  if (entry.isFile) return isSession(entry) ? [await new Promise((...settle) => entry.file(...settle))] : [];
  const [reader, files] = [entry.createReader(), []];
  for (let some; (some = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    for (const each of some) files.push(...(await filesIn(each)));
  }
  return files;
}

page.onclick = ({ target }) => document.getElementById(target.closest("[data-pick]")?.dataset.pick)?.click();
page.onchange = ({ target }) => {
  if (!target.files) return;
  add([...target.files].filter((file) => !target.webkitdirectory || isSession(file)));
  target.value = "";
};

page.ondragover = page.ondragleave = page.ondrop = async (event) => {
  const { type, dataTransfer } = event;
  if (!dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  page.classList.toggle("over", type === "dragover");
  if (type !== "drop") return;
  const dropped = [...dataTransfer.items].filter(({ kind }) => kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesIn(entry) : item.getAsFile();
  });
  add((await Promise.all(dropped)).flat());
};

addEventListener("beforeunload", (event) => $("#imports :is(.waiting, .busy)") && event.preventDefault());
