// A look into a file. Text becomes a text node and a picture is painted, so nothing in either can run or be followed.

import { call } from "../api.js";
import { fill, h, visible } from "../dom.js";
import { capital, number, size } from "../format.js";
import { dialog } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { empty, failure, loading } from "../parts/states.js";
import { readableName } from "../routes.js";
import { download } from "./download.js";

/** A larger picture is painted smaller. */
const MAX_SIDE_PIXELS = 2400;

/** @param {string} reason */
const refusal = (reason) => [empty("file", "There is no preview", `${capital(reason)}.`)];

/** @param {{text: string, cut_at: number | null}} preview */
function asText({ text, cut_at }) {
  if (!text) return refusal("this file is empty");
  const element = h("pre", { tabindex: 0, role: "region", "aria-label": "Contents" });
  element.textContent = text.replaceAll("\r\n", "\n").replace(/[^\n\t]+/g, visible);
  return [element, cut_at !== null && h("p", { class: "quiet" }, `Only the first ${size(cut_at)} are shown.`)];
}

/** @param {string} base64 @param {string} title */
async function asPicture(base64, title) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const picture = await createImageBitmap(new Blob([bytes])).catch(() => {});
  if (!picture) return refusal("this picture is damaged");
  const { width, height } = picture;
  const scale = Math.min(1, MAX_SIDE_PIXELS / Math.max(width, height));
  const sides = { width: Math.ceil(width * scale), height: Math.ceil(height * scale) };
  const canvas = h("canvas", { ...sides, role: "img", "aria-label": title });
  canvas.getContext("2d")?.drawImage(picture, 0, 0, sides.width, sides.height);
  picture.close();
  return [canvas, h("p", { class: "quiet" }, `${number(width)} × ${number(height)} pixels`)];
}

/** @param {Place} file */
export function preview(file) {
  const [title, body] = [readableName(file.path), h("div", { class: "stack" })];
  const saver = h("button", { type: "button", click: () => download(file) }, icon("download"), "Download");

  async function load() {
    fill(body, [loading()]);
    try {
      const found = await call("preview", file);
      if (found.kind === "picture") fill(body, await asPicture(found.base64, title));
      else fill(body, found.kind === "text" ? asText(found) : refusal(found.reason));
      body.querySelector("pre")?.focus();
    } catch (error) {
      fill(body, [failure(error, load)]);
    }
  }

  dialog(title, body, h("div", { class: "actions" }, saver)).classList.add("preview");
  load();
}
