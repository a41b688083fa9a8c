// The skill that the editor has open: its addresses, and the parts of its page that follow the disk.

import { $, $$, request } from "../frame/page.js";

export const editor = $("#editor");

/** The path of the skill in the API, or of something below it. */
export function api(below = "", extra = {}) {
  const [path, query] = editor.dataset.at.split("?");
  return `/api${path}${below}?${new URLSearchParams([...new URLSearchParams(query), ...Object.entries(extra)])}`;
}

export const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

export function adopt(page, ...ids) {
  const focused = document.activeElement.id;
  ids.forEach((id) => $(`#${id}`).replaceWith($(`#${id}`, page)));
  if (focused && document.activeElement === document.body) document.getElementById(focused)?.focus();
}

/** Brings up to date all that cannot be typed into, and returns the page as the server has it now. */
export async function refresh() {
  const page = await parse(await request(editor.dataset.at));
  adopt(page, ...$$("[data-fresh]").map(({ id }) => id));
  return page;
}
