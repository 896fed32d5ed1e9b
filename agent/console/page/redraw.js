// Brings what is on the screen up to date, and leaves the user where they were.

import { fill, h } from "./dom.js";

/**
 * These hold data or state that their markup does not show, so they are always replaced, and whole. One with
 * `data-state` gets the event "restore" once it has been given that of the one that it replaces.
 */
const WIDGETS = "[data-state], input, details, button:not(.copy)";

/** Changes only what differs, so that selected text stays selected. @param {ChildNode} old @param {ChildNode} fresh */
function patch(old, fresh) {
  const isWidget = fresh instanceof Element && fresh.matches(WIDGETS);
  if (isWidget || !old.cloneNode().isEqualNode(fresh.cloneNode())) old.replaceWith(fresh);
  else if (old instanceof Element) patchChildren(old, fresh);
}

/** @param {Element} old @param {Node} fresh */
function patchChildren(old, fresh) {
  const [olds, freshes] = [Array.from(old.childNodes), Array.from(fresh.childNodes)];
  for (const [index, child] of freshes.entries()) {
    const before = olds[index];
    if (before) patch(before, child);
    else old.append(child);
  }
  for (const surplus of olds.slice(freshes.length)) surplus.remove();
}

/** What a person would know an element by. @param {Element} element */
function identity(element) {
  const text = element.matches("button, summary") ? element.textContent : "";
  const label = element.ariaLabel ?? element.getAttribute("href") ?? text;
  return JSON.stringify([element.className, label, element.closest("section")?.querySelector("h2")?.textContent]);
}

/** Returns a way to find the element that has taken this one's place. @param {Element} root @param {Element} old */
function successorOf(root, old) {
  const wanted = identity(old);
  const alike = () => Array.from(root.querySelectorAll(old.localName)).filter((other) => identity(other) === wanted);
  const position = alike().indexOf(old);
  return () => alike()[position];
}

/** @param {Element} old @param {Element | undefined} fresh */
function handOver(old, fresh) {
  if (old instanceof HTMLInputElement && fresh instanceof HTMLInputElement) {
    fresh.value = old.value;
    fresh.setSelectionRange(old.selectionStart, old.selectionEnd, old.selectionDirection ?? undefined);
    fresh.dispatchEvent(new Event("input"));
  } else if (old instanceof HTMLDetailsElement && fresh instanceof HTMLDetailsElement) {
    fresh.open = old.open;
  } else if (old instanceof HTMLElement && fresh instanceof HTMLElement) {
    fresh.dataset.state = old.dataset.state;
    fresh.dispatchEvent(new Event("restore"));
  }
}

/** @param {HTMLElement} root @param {Child[]} content */
export function redraw(root, content) {
  const stateful = Array.from(root.querySelectorAll("[data-state], input, details"));
  const successors = stateful.map((old) => ({ old, find: successorOf(root, old) }));
  const focused = document.activeElement;
  const findFocus = focused && focused !== root && root.contains(focused) ? successorOf(root, focused) : null;
  const [left, top] = [scrollX, scrollY];
  const fresh = h("div");
  fill(fresh, content);
  patchChildren(root, fresh);
  for (const { old, find } of successors) handOver(old, find());
  if (findFocus && !focused?.isConnected) {
    const successor = findFocus();
    (successor instanceof HTMLElement ? successor : root).focus({ preventScroll: true });
  }
  scrollTo(left, top);
}
