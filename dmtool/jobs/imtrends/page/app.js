// The views. Each is drawn from the address alone: #month=2014-03, #from=2014-01&to=2014-12, #picture=7, &rank=hosts.
"use strict";

const FOLDER = document.currentScript.src.replace(/app\.js$/, "");
const RANKS = { count: "Most copies", hosts: "Most hosts", rising: "Rising" };
const main = document.querySelector("main");
const requests = new Map();
let index, names, turn = 0, lastList = "#";

function load(name) {
  if (!requests.has(name)) {
    const request = {};
    request.promise = new Promise((resolve, reject) => {
      request.resolve = resolve;
      document.head.append(html("script", { src: `${FOLDER}${name}.js`, error: () => reject(new Error(`${name}.js is missing.`)) }));
    });
    requests.set(name, request);
  }
  return requests.get(name).promise;
}
function loaded(name, data) {
  requests.get(name).resolve(data);
}
const details = async (place) => (await load(`pictures-${Math.floor(place / index.perFile)}`))[place % index.perFile];

const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
const spoken = (name) => new Date(`${name}-01T00:00Z`).toLocaleDateString("en", { month: "long", year: "numeric", timeZone: "UTC" });
const panel = (title, ...children) => html("section", { class: "panel" }, html("h2", {}, title), children);
const heading = (text) => html("h2", { class: "title", tabindex: -1 }, text);

function address(from, to, rank) {
  const period = from === to ? `month=${names[from]}` : `from=${names[from]}&to=${names[to]}`;
  return `#${period}${rank === "count" ? "" : `&rank=${rank}`}`;
}

// A period's hosts are those of its best month. Its rise is over the same number of months before it.
function ranked(from, to, rank) {
  const before = 2 * from - to - 1;
  return index.pictures.map(({ id, history }, place) => {
    const figures = { id, place, count: 0, hosts: 0, rising: 0 };
    for (const [month, count, hosts] of history) {
      if (month >= from && month <= to) Object.assign(figures, { count: figures.count + count, hosts: Math.max(figures.hosts, hosts) });
      else if (month >= before && month < from) figures.rising -= count;
    }
    figures.rising += figures.count;
    return figures;
  }).filter((figures) => figures.count)
    .sort((a, b) => b[rank] - a[rank] || b.hosts - a.hosts || b.count - a.count || a.id - b.id)
    .slice(0, index.top);
}

function card(variant, attributes, badge, ...facts) {
  const image = variant.thumbnail
    ? html("img", { src: FOLDER + variant.thumbnail, alt: "", loading: "lazy" })
    : html("div", { class: "blank" }, "no thumbnail");
  const size = `${variant.width} × ${variant.height} · ${variant.bytes < 1000 ? `${variant.bytes} B` : `${whole(Math.round(variant.bytes / 1000))} kB`}`;
  return html("li", {}, html(attributes.href ? "a" : "div", { class: "card", ...attributes }, image, badge,
    html("div", { class: "facts" }, facts, html("p", {}, size), html("p", { class: "url", title: variant.url }, variant.url.replace(/^https?:\/\//, "")))));
}

function controls(from, to, rank) {
  const go = (...view) => (location.hash = address(...view));
  const picker = (id, text, value, change) => html("label", {}, `${text} `,
    html("select", { id, change: (event) => change(event.target.selectedIndex) },
      names.map((name, place) => html("option", { selected: place === value && "" }, name))));
  const step = (id, text, by) => html("button", {
    id, class: "button", "aria-label": id, disabled: (from + by < 0 || to + by >= names.length) && "", click: () => go(from + by, to + by, rank),
  }, text);
  const link = (id, text, href, isCurrent) => html("a", { id, class: "button", href, "aria-current": isCurrent && "true" }, text);
  return html("nav", { class: "controls", "aria-label": "Period and ranking" },
    heading(from === to ? spoken(names[from]) : `${names[from]} to ${names[to]}`),
    html("div", { class: "group" },
      step("earlier", "‹", -1),
      picker("from", from === to ? "Month" : "From", from, (place) => go(place, from === to ? place : Math.max(place, to), rank)),
      picker("to", "to", to, (place) => go(Math.min(place, from), place, rank)),
      step("later", "›", 1),
      link("all", "All", address(0, names.length - 1, rank), false)),
    html("div", { class: "group" }, Object.entries(RANKS).map(([key, text]) => link(key, text, address(from, to, key), key === rank))));
}

async function listView(from, to, rank) {
  const best = ranked(from, to, rank);
  const [month, ...pictures] = await Promise.all([from === to && load(`month-${names[from]}`), ...best.map(({ place }) => details(place))]);
  const pick = (place, event) => (location.hash = event.shiftKey ? address(Math.min(from, place), Math.max(to, place), rank) : address(place, place, rank));
  const cards = best.map(({ id, count, hosts, rising }, place) => card(pictures[place].variants[0], { href: `#picture=${id}` },
    html("span", { class: "rank" }, String(place + 1)),
    rank === "rising" && html("span", { class: "rise" }, `${rising > 0 ? "+" : ""}${whole(rising)}`),
    html("strong", {}, counted(count, "copy", "copies")),
    html("p", {}, `${counted(hosts, "host")}${from === to ? "" : " at its peak"}`)));
  const legend = month && html("div", { class: "legend" }, month.scatter.map(({ id }, place) => html("a", { href: `#picture=${id}` },
    svg("svg", { viewBox: "0 0 2 2", "aria-hidden": "true" }, svg("circle", { cx: 1, cy: 1, r: 1, fill: COLOURS[place] })), `No. ${place + 1}`)));
  lastList = address(from, to, rank);
  return [
    panel("Images per month", lineChart("Images per month", names, index.months.map(({ images }) => images), [from, to], pick)),
    controls(from, to, rank),
    html("ol", { class: "grid" }, cards),
    month && html("div", { class: "pair" },
      panel("The top ten clusters, by their hashes (PCA)", scatterChart(month.scatter), legend),
      panel(`${counted(month.clusters, "cluster")}, by size (log scale)`, sizeChart(month.sizes))),
  ];
}

async function pictureView(place) {
  const { id, history } = index.pictures[place], picture = await details(place), counts = names.map(() => 0);
  for (const [month, count] of history) counts[month] = count;
  const total = counts.reduce((a, b) => a + b), peak = names[counts.indexOf(Math.max(...counts))];
  const variants = picture.variants.map((variant) => card(variant, {}, null, html("strong", {}, counted(variant.count, "copy", "copies"))));
  return [
    html("nav", { class: "controls" }, heading(`Picture ${id}`), html("a", { id: "back", class: "button", href: lastList }, "‹ Back to the list")),
    html("p", {}, `${counted(total, "copy", "copies")} on ${counted(picture.hosts, "host")}, in ${counted(picture.versions, "variant")}. First seen in ${spoken(names[history[0][0]])}, most in ${spoken(peak)}.`),
    html("ul", { class: "grid", "aria-label": "The commonest variants" }, variants),
    panel("Copies per month", lineChart("Copies per month", names, counts, null, (month) => (location.hash = address(month, month, "count")))),
    panel("Seen at", html("ul", { class: "urls" }, picture.urls.map((url) => html("li", {}, url)))),
  ];
}

function view() {
  if (!names.length) return [html("p", {}, "The crawl has no usable images.")];
  const query = new URLSearchParams(location.hash.slice(1));
  if (query.has("picture")) {
    const place = index.pictures.findIndex(({ id }) => String(id) === query.get("picture"));
    return place < 0 ? [html("p", {}, "This page shows only the pictures that top some month or year.")] : pictureView(place);
  }
  const busiest = index.months.reduce((best, month, place) => (month.images >= index.months[best].images ? place : best), 0);
  const start = query.get("month") ?? query.get("from"), end = query.get("month") ?? query.get("to");
  const from = start ? names.findIndex((name) => name >= start) : end ? 0 : busiest;
  const to = end ? names.findLastIndex((name) => name <= end) : start ? names.length - 1 : busiest;
  if (from < 0 || to < from) return [html("p", {}, "The crawl has no images from that time.")];
  return listView(from, to, Object.hasOwn(RANKS, query.get("rank")) ? query.get("rank") : "count");
}

async function show(event) {
  const own = ++turn;
  let nodes;
  try {
    index ??= await load("index");
    names ??= index.months.map(({ name }) => name);
    const images = index.months.reduce((sum, month) => sum + month.images, 0);
    document.querySelector("#totals").textContent = `${counted(images, "image")} over ${counted(names.length, "month")}`;
    nodes = await view();
  } catch (error) {
    nodes = [html("p", { role: "alert" }, error.message)];
  }
  if (own !== turn) return;
  const focused = document.activeElement.id;
  main.replaceChildren(...nodes.filter(Boolean));
  const title = main.querySelector(".title"), again = focused && document.getElementById(focused);
  document.title = title ? `${title.textContent} · Image trends` : "Image trends";
  if (event) (again && !again.disabled ? again : title)?.focus();
}

addEventListener("hashchange", show);
show();
