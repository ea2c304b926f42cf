// Elements and SVG charts. Strings always become text nodes, so crawled text is never markup.
"use strict";

const COLOURS = ["#d9480f", "#1c7ed6", "#2f9e44", "#9c36b5", "#f59f00", "#0c8599", "#e64980", "#748ffc", "#94a800", "#868e96"];
const MARGIN = { left: 44, right: 12, top: 10, bottom: 24 };
const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
const whole = new Intl.NumberFormat("en").format;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(Boolean));
  return node;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Draws at the real width, so that labels keep their size on a phone.
function chart(label, height, draw) {
  const node = svg("svg", { height, role: "img", "aria-label": label });
  const box = (width) => ({ left: MARGIN.left, right: width - MARGIN.right, top: MARGIN.top, bottom: height - MARGIN.bottom });
  new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width) node.replaceChildren(...draw(box(contentRect.width)).flat(2).filter(Boolean));
  }).observe(node);
  return node;
}

function scale(low, high, from, to) {
  return (value) => (high === low ? (from + to) / 2 : from + ((value - low) / (high - low)) * (to - from));
}

function countAxis(box, most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / 4, 1)));
  const step = power * [1, 2, 5, 10].find((factor) => most / (power * factor) <= 4);
  const ticks = Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
  const y = scale(0, ticks.at(-1), box.bottom, box.top);
  const marks = ticks.map((tick) => [
    svg("line", { class: "rule", x1: box.left, x2: box.right, y1: y(tick), y2: y(tick) }),
    svg("text", { x: box.left - 8, y: y(tick) + 4, "text-anchor": "end" }, compact(tick)),
  ]);
  return [y, marks];
}

const monthNumber = (name) => 12 * Number(name.slice(0, 4)) + Number(name.slice(5)) - 1;
const monthName = (number) => `${Math.floor(number / 12)}-${String((number % 12) + 1).padStart(2, "0")}`;

// Months that the crawl lacks are drawn as zero.
function lineChart(label, names, values, chosen, pick) {
  const numbers = names.map(monthNumber), first = numbers[0], last = numbers.at(-1);
  const series = new Array(last - first + 1).fill(0);
  numbers.forEach((number, index) => (series[number - first] = values[index]));
  return chart(label, 170, (box) => {
    const x = scale(first - 0.5, last + 0.5, box.left, box.right), slot = x(1) - x(0);
    const [y, axis] = countAxis(box, Math.max(...values));
    const line = series.map((value, index) => `${x(first + index)},${y(value)}`).join(" ");
    const every = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600].find((months) => months * slot >= (months < 12 ? 64 : 44));
    const band = (from, to) => ({ x: x(from) - slot / 2, width: (to - from + 1) * slot, y: box.top, height: box.bottom - box.top });
    return [
      axis,
      chosen && svg("rect", { class: "chosen", ...band(numbers[chosen[0]], numbers[chosen[1]]) }),
      svg("polygon", { class: "area", points: `${x(first)},${box.bottom} ${line} ${x(last)},${box.bottom}` }),
      svg("polyline", { class: "curve", points: line }),
      series.map((_, index) => first + index).filter((number) => number % every === 0).map((number) =>
        svg("text", { x: x(number), y: box.bottom + 18, "text-anchor": "middle" }, monthName(number).slice(0, every < 12 ? 7 : 4))),
      numbers.map((number, index) => [
        slot > 9 && svg("circle", { class: "dot", cx: x(number), cy: y(values[index]), r: 3 }),
        svg("rect", { class: "hit", ...band(number, number), click: (event) => pick(index, event) },
          svg("title", {}, `${names[index]}: ${whole(values[index])}`)),
      ]),
    ];
  });
}

function sizeChart(sizes) {
  return chart("Clusters by their number of images", 260, (box) => {
    const x = scale(0, sizes.length, box.left, box.right), slot = x(1) - x(0), width = Math.min(slot * 0.7, 56);
    const y = scale(0, Math.log1p(Math.max(...sizes)), box.bottom, box.top + 14);
    return sizes.map((count, power) => {
      const middle = x(power + 0.5), label = power ? `${compact(2 ** power)}${slot > 60 ? `–${compact(2 ** (power + 1) - 1)}` : "+"}` : "1";
      const text = (at, words) => svg("text", { x: middle, y: at, "text-anchor": "middle" }, words);
      const top = y(Math.log1p(count));
      return [
        svg("rect", { class: "bar", x: middle - width / 2, width, y: top, height: box.bottom - top, rx: 3 }),
        (slot > 30 || power % 2 === 0) && [text(top - 5, compact(count)), text(box.bottom + 18, label)],
      ].flat();
    });
  });
}

function scatterChart(clusters) {
  const points = clusters.flatMap((cluster) => cluster.points), most = Math.max(...points.map((point) => point[2]));
  const along = (axis, from, to) => {
    const values = points.map((point) => point[axis]);
    return scale(Math.min(...values), Math.max(...values), from, to);
  };
  return chart("The top clusters' hashes on their first two principal components", 236, (box) => {
    const x = along(0, 20, box.right - 8), y = along(1, box.bottom, box.top + 10);
    return clusters.map((cluster, place) => cluster.points.map(([a, b, count]) =>
      svg("circle", { cx: x(a), cy: y(b), r: 3.5 + 8 * Math.sqrt(count / most), fill: COLOURS[place], "fill-opacity": 0.6 },
        svg("title", {}, `No. ${place + 1}: ${whole(count)} with this hash`))));
  });
}
