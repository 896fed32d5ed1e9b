// What the console was started with. It is loaded before any page is.

import { recent } from "./api.js";

/** @type {Setup} Its vault is empty until the console has first answered. */
export let setup = {
  location: "",
  refusal: null,
  lacks_rights: false,
  is_limited: false,
  looks_after_itself: false,
  is_windows: false,
  vault: "",
  ssh_options: [],
  credentials: [],
};

export async function loadSetup() {
  setup = await recent("setup", {});
}
