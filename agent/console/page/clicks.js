// A double click opens one thing. Its first click may have put another link or row under the pointer.

const page = () => location.hash.split("?")[0];

export function guardDoubleClicks() {
  let first = page();
  /** @param {MouseEvent} event */
  function guard(event) {
    if (event.detail === 1) first = page();
    const opens = event.target instanceof Element && event.target.closest("a, tr, [role=row]");
    if (event.detail < 2 || !opens || page() === first) return;
    event.preventDefault();
    event.stopPropagation();
  }
  addEventListener("click", guard, { capture: true });
}
