// Bytes over time, as lines or bars. The pointer or the arrow keys pick a point, whose figures stand above the plot.

import { fill, h, svg } from "../dom.js";
import { day, size } from "../format.js";

const DAY = 86_400_000;
/** The plot's own units. It is stretched to fit. */
const SIDE = 1000;

/**
 * @typedef {{time: number, values: number[], label: string, note?: string, tone?: Tone, href?: string}} Point
 * @typedef {{title: string, series: string[], points: Point[], until: number, bars?: boolean}} Chart
 * @typedef {{x: (time: number) => number, y: (value: number) => number}} Scales
 */

/** The least round number of bytes above the values, whose half is round too. @param {number} highest */
function ceiling(highest) {
  const unit = 1024 ** Math.floor(Math.log2(Math.max(highest, 1)) / 10);
  const steps = [2, 3, 4, 6, 8, 10, 16, 20, 30, 40, 60, 80, 100, 160, 200, 300, 400, 600, 800];
  return unit * (steps.find((step) => step * unit >= highest) ?? 1024);
}

/** @param {Chart} chart @param {Scales} scales */
function lines({ series, points }, { x, y }) {
  return series.flatMap((_, index) => {
    const line = points.map(({ time, values }) => `${x(time)},${y(values[index] ?? 0)}`).join("L");
    const [first, last] = [points[0], points.at(-1)].map((point) => x(point?.time ?? 0));
    const kind = `series-${series.length - index}`;
    return [
      svg("path", { class: `area ${kind}`, d: `M${first},${SIDE}L${line}L${last},${SIDE}z` }),
      svg("path", { class: `line ${kind}`, d: `M${line}h0` }),
    ];
  });
}

/** @param {Chart} chart @param {Scales} scales */
function bars({ points }, { x, y }) {
  const width = Math.max(2, Math.min(14, SIDE / points.length / 2));
  return points.map(({ time, values: [value = 0], tone }) => {
    const top = Math.min(y(value), SIDE - 35);
    return svg("rect", {
      class: tone ?? "series-1",
      x: x(time) * (1 - width / SIDE),
      y: top,
      width,
      height: SIDE - top,
    });
  });
}

/** @param {Chart} chart It has at least one point, and the oldest comes first. */
export function chart(chart) {
  const { title, series, points } = chart;
  const until = Math.max(chart.until, points.at(-1)?.time ?? 0);
  const from = Math.min(points[0]?.time ?? until, until - DAY);
  const top = ceiling(points.reduce((highest, { values }) => Math.max(highest, ...values), 0));
  /** @type {Scales} */
  const scales = { x: (time) => ((time - from) / (until - from)) * SIDE, y: (value) => SIDE - (value / top) * SIDE };
  const readout = h("div", { class: "readout", "aria-live": "polite" });
  const cursor = svg("line", { class: "cursor", y1: 0, y2: SIDE });
  let picked = 0;

  /** @param {number} index */
  function pick(index) {
    const point = points[index];
    if (!point) return;
    picked = index;
    // The newest point is followed as others are added.
    element.dataset.state = index === points.length - 1 ? "newest" : `${index}`;
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, `${scales.x(point.time)}`);
    const figures = series.map((label, at) =>
      h("span", { class: `key series-${series.length - at}` }, h("b", {}, size(point.values[at] ?? 0)), ` ${label}`),
    );
    fill(readout, [...figures, h("span", {}, point.note), h("span", { class: "when" }, point.label)]);
  }

  /** @param {PointerEvent} event */
  function pickNearest(event) {
    const box = plot.getBoundingClientRect();
    const time = from + ((event.clientX - box.left) / box.width) * (until - from);
    const distance = (/** @type {number} */ index) => Math.abs((points[index]?.time ?? 0) - time);
    pick(points.reduce((best, _, index) => (distance(index) < distance(best) ? index : best), 0));
  }

  function open() {
    const href = points[picked]?.href;
    if (href) location.assign(href);
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if (event.key === "Enter") open();
    const index = { ArrowLeft: picked - 1, ArrowRight: picked + 1, Home: 0, End: points.length - 1 }[event.key];
    if (index === undefined || event.altKey) return;
    event.preventDefault();
    pick(index);
  }

  const reset = () => pick(points.length - 1);
  const marks = chart.bars ? bars(chart, scales) : lines(chart, scales);
  const picture = svg("svg", { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none" }, ...marks, cursor);
  const events = { pointermove: pickNearest, pointerleave: reset, keydown: onKey, click: open };
  const kind = points[0]?.href ? "plot opens" : "plot";
  const plot = h("div", { class: kind, tabindex: 0, role: "group", "aria-label": title, ...events }, picture);
  const axis = (/** @type {string} */ kind, /** @type {string[]} */ labels) =>
    h("div", { class: kind, "aria-hidden": "true" }, ...labels.map((label) => h("span", {}, label)));
  const days = until - from > 3 * DAY ? [from, (from + until) / 2, until] : [from, until];
  const axes = { sizes: axis("sizes", [top, top / 2, 0].map(size)), days: axis("days", days.map(day)) };
  const element = h("div", { class: "chart" }, readout, axes.sizes, plot, axes.days);
  element.addEventListener("restore", () => pick(Number(element.dataset.state)));
  reset();
  return element;
}
