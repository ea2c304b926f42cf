// Elements and SVG charts. Strings always become text nodes, so crawled text is never markup.
"use strict";

const COLOURS = ["#d9480f", "#1c7ed6", "#2f9e44", "#9c36b5", "#f59f00", "#0c8599", "#e64980", "#748ffc", "#94a800", "#868e96"];
const MARGIN = { left: 58, right: 12, top: 10, bottom: 42 };
const FINGER = 24, PHONE = 640;  // In pixels: the narrowest thing to tap, and the widest screen that needs it.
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

const redraw = (node, marks) => node.replaceChildren(...marks.flat(2).filter(Boolean));
const label = (x, y, text, attributes) => svg("text", { x, y, "text-anchor": "middle", ...attributes }, text);
const upright = (box, text) => label(-(box.top + box.bottom) / 2, 12, text, { class: "axis", transform: "rotate(-90)" });

// Draws at the real width, so that labels keep their size on a phone. The description has the figures in words.
function chart(description, [across, up], height, draw) {
  const node = svg("svg", { height, role: "img", tabindex: 0, "aria-label": description });
  new ResizeObserver(([{ contentRect: { width } }]) => {
    const box = { left: MARGIN.left / 2, right: width - MARGIN.right, top: MARGIN.top, bottom: height - MARGIN.bottom };
    if (width) redraw(node, [draw(box), upright(box, up), label(width / 2, height - 4, across, { class: "axis" })]);
  }).observe(node);
  return node;
}

function scale(low, high, from, to) {
  return (value) => (high === low ? (from + to) / 2 : from + ((value - low) / (high - low)) * (to - from));
}

function countTicks(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / 4, 1)));
  const step = power * [1, 2, 5, 10].find((factor) => most / (power * factor) <= 4);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

// Months that the crawl lacks are drawn as zero. On a phone it scrolls sideways, so that each month can be tapped.
// The arrow keys read it month by month, and Enter picks one.
function timeline(id, unit, names, values, pick) {
  const numbers = names.map(monthNumber), first = numbers[0], last = numbers.at(-1), series = new Array(last - first + 1).fill(0);
  numbers.forEach((number, index) => (series[number - first] = values[index]));
  const height = 180, box = { top: MARGIN.top, bottom: height - MARGIN.bottom + 18 }, ticks = countTicks(Math.max(...values));
  const y = scale(0, ticks.at(-1), box.bottom, box.top), reading = (index) => `${names[index]}: ${whole(values[index])} ${unit}`;
  const axis = svg("svg", { class: "scale", height, "aria-hidden": "true" }, upright(box, unit),
    ticks.map((tick) => label(MARGIN.left - 8, y(tick) + 4, compact(tick), { "text-anchor": "end" })));
  const plot = svg("svg", { height, role: "img", "aria-label": `${unit} per month` }), readout = html("p", { class: "readout" }, "month");
  let chosen = null, cursor = 0;
  const scroller = html("div", {
    id, class: "scroller", tabindex: 0, role: "slider", "aria-label": `${unit} per month`, "aria-valuemin": 0, "aria-valuemax": names.length - 1,
    focus: (event) => event.target.matches(":focus-visible") && point(cursor),
    keydown: (event) => {
      const target = { ArrowLeft: cursor - 1, ArrowRight: cursor + 1, PageUp: cursor + 12, PageDown: cursor - 12, Home: 0, End: Infinity }[event.key];
      if (event.key === "Enter") pick(cursor, event.shiftKey);
      if (target === undefined) return;
      event.preventDefault();
      point(Math.min(Math.max(target, 0), names.length - 1));
    },
  }, plot);

  function point(index) {
    cursor = index;
    readout.textContent = `month (${reading(index)})`;
    draw();
  }

  function draw() {
    const room = scroller.clientWidth, width = Math.max(room, innerWidth < PHONE ? FINGER * series.length : 0);
    filled(scroller, { "aria-valuenow": cursor, "aria-valuetext": reading(cursor) }, []);
    if (!room) return;
    const x = scale(first - 0.5, last + 0.5, 0, width), slot = x(1) - x(0);
    const line = series.map((value, index) => `${x(first + index)},${y(value)}`).join(" ");
    const every = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600].find((months) => months * slot >= (months < 12 ? 64 : 44));
    const band = (from, to) => ({ x: x(from) - slot / 2, width: (to - from + 1) * slot, y: box.top, height: box.bottom - box.top });
    const isLabelled = (number) => number % every === 0 && Math.min(x(number), width - x(number)) > (every < 12 ? 24 : 15);
    plot.style.width = `${width}px`;
    redraw(plot, [
      ticks.map((tick) => svg("line", { class: "rule", x1: 0, x2: width, y1: y(tick), y2: y(tick) })),
      chosen && svg("rect", { class: "chosen", ...band(numbers[chosen[0]], numbers[chosen[1]]) }),
      svg("polygon", { class: "area", points: `${x(first)},${box.bottom} ${line} ${x(last)},${box.bottom}` }),
      svg("polyline", { class: "curve", points: line }),
      svg("rect", { class: "cursor", ...band(numbers[cursor], numbers[cursor]) }),
      series.map((_, index) => first + index).filter(isLabelled).map((number) =>
        label(x(number), box.bottom + 18, monthName(number).slice(0, every < 12 ? 7 : 4))),
      numbers.map((number, index) => [
        slot > 9 && svg("circle", { class: "dot", cx: x(number), cy: y(values[index]), r: 3 }),
        svg("rect", { class: "hit", ...band(number, number), click: (event) => pick(index, event.shiftKey) }, svg("title", {}, reading(index))),
      ]),
    ]);
    if (Math.abs(x(numbers[cursor]) - scroller.scrollLeft - room / 2) > room / 2) scroller.scrollLeft = x(numbers[cursor]) - room / 2;
  }

  cursor = values.indexOf(Math.max(...values));
  new ResizeObserver(draw).observe(scroller);
  const choose = (from, to) => {
    chosen = [from, to];
    point(Math.min(Math.max(cursor, from), to));
  };
  return { node: html("div", { class: "timeline" }, axis, scroller, readout), choose };
}

function sizeChart(sizes) {
  const described = sizes.map((count, power) => `${whole(count)} with ${power ? `${2 ** power} to ${2 ** (power + 1) - 1} copies` : "one copy"}`);
  return chart(`Pictures: ${described.join(", ")}`, ["copies of a picture", "pictures (log scale)"], 270, (box) => {
    const x = scale(0, sizes.length, box.left, box.right), slot = x(1) - x(0), width = Math.min(slot * 0.7, 56);
    const y = scale(0, Math.log1p(Math.max(...sizes)), box.bottom, box.top + 14);
    return sizes.map((count, power) => {
      const middle = x(power + 0.5), range = power ? `${compact(2 ** power)}${slot > 60 ? `–${compact(2 ** (power + 1) - 1)}` : "+"}` : "1";
      const top = y(Math.log1p(count));
      return [
        svg("rect", { class: "bar", x: middle - width / 2, width, y: top, height: box.bottom - top, rx: 3 }),
        (slot > 30 || power % 2 === 0) && [label(middle, top - 5, compact(count)), label(middle, box.bottom + 18, range)],
      ].flat();
    });
  });
}

function scatterChart(clusters) {
  const points = clusters.flat(), most = Math.max(...points.map((point) => point[2]));
  const along = (axis, from, to) => {
    const values = points.map((point) => point[axis]);
    return scale(Math.min(...values), Math.max(...values), from, to);
  };
  const described = clusters.map((cluster, place) => `No. ${place + 1} has ${cluster.length}`);
  return chart(`Versions drawn: ${described.join(", ")}`, ["first principal component of the hashes", "second component"], 246, (box) => {
    const x = along(0, box.left + 10, box.right - 8), y = along(1, box.bottom + 8, box.top + 10);
    return clusters.map((cluster, place) => cluster.map(([a, b, count]) =>
      svg("circle", { cx: x(a), cy: y(b), r: 3.5 + 8 * Math.sqrt(count / most), fill: COLOURS[place], "fill-opacity": 0.6 },
        svg("title", {}, `No. ${place + 1}: ${whole(count)} with this hash`))));
  });
}
