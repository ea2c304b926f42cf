// Loads what the address asks for: #month=2014-03, #from=2014-01&to=2014-12, #picture=7, &rank=hosts.
// The controls are made once and follow the address at once, so a slow or failed load loses no choice.
"use strict";

const RANKS = { count: "Most copies", hosts: "Most hosts", rising: "Rising" };
const main = document.querySelector("main"), statusLine = document.querySelector("#status");
const content = html("div", { class: "content" }), requests = new Map();
let index, names, numbers, controls, chosen, turn = 0;
let handedOver = null;  // Where the reader was in a list: the next view keeps it, or goes back to it.

function load(name) {
  if (!requests.has(name)) {
    const request = {};
    request.promise = new Promise((resolve, reject) => {
      const settle = (event) => {
        event.target.remove();
        if (!request.isLoaded) reject(new Error(`${name}.js could not be loaded.`), requests.delete(name));
      };
      request.resolve = resolve;
      document.head.append(html("script", { src: `${FOLDER}${name}.js`, load: settle, error: settle }));
    });
    requests.set(name, request);
  }
  return requests.get(name).promise;
}
function loaded(name, data) {
  Object.assign(requests.get(name), { isLoaded: true }).resolve(data);
}
const details = async (place) => (await load(`pictures-${Math.floor(place / index.perFile)}`))[place % index.perFile];

function address(from, to, rank = chosen.rank) {
  const period = from === to ? `month=${names[from]}` : `from=${names[from]}&to=${names[to]}`;
  return `#${period}${rank === "count" ? "" : `&rank=${rank}`}`;
}
function go(from, to, rank) {
  location.hash = address(from, to, rank);
  chosen = { ...chosen, from, to };  // Before the address is heard of, the next key may come.
}

function makeControls() {
  // Each key of a typed year is a choice, so the period's other end is that from before the first.
  const picker = (id, text, change) => {
    let before = null;
    return html("label", {}, `${text} `, html("select", {
      id, focus: () => (before = chosen), pointerdown: () => (before = chosen), blur: () => (before = null),
      change: (event) => change(event.target.selectedIndex, before ?? chosen),
    }, names.map((name) => html("option", {}, name))));
  };
  const step = (id, text, by) => html("button", {
    id, class: "button", "aria-label": id, click: () => names[chosen.from + by] && names[chosen.to + by] && go(chosen.from + by, chosen.to + by),
  }, text);
  const link = (id, text) => html("a", { id, class: "button" }, text);
  const chart = timeline("timeline", "images", names, index.months.map(({ images }) => images),
    (place, isExtended) => (isExtended ? go(Math.min(chosen.from, place), Math.max(chosen.to, place)) : go(place, place)));
  const overview = panel("Images per month", "Choose a month; with Shift, a period.", chart.node);
  const title = html("h2", { class: "title", tabindex: -1 }), back = link("back", "‹ Back to the list");
  const groups = [
    html("div", { class: "group" }, step("earlier", "‹", -1),
      picker("from", "From", (place, { from, to }) => go(place, from === to ? place : Math.max(place, to))),
      picker("to", "to", (place, { from }) => go(Math.min(place, from), place)), step("later", "›", 1), link("all", "All")),
    html("div", { class: "group" }, Object.entries(RANKS).map(([key, text]) => link(key, text))),
  ];
  main.replaceChildren(overview, html("nav", { class: "controls", "aria-label": "Period and ranking" }, title, back, groups), content);
  back.addEventListener("click", () => (handedOver = history.state?.list));
  return { chart, overview, title, back, groups };
}

function showControls(title, isPicture) {
  const { from, to, rank } = chosen, byId = (id) => document.getElementById(id);
  for (const node of [controls.overview, ...controls.groups]) node.hidden = isPicture;
  Object.assign(controls.back, { hidden: !isPicture, href: history.state?.list?.address ?? address(from, to) });
  [byId("from").selectedIndex, byId("to").selectedIndex, byId("all").href] = [from, to, address(0, names.length - 1)];
  byId("earlier").setAttribute("aria-disabled", from === 0);
  byId("later").setAttribute("aria-disabled", to === names.length - 1);
  for (const key in RANKS) Object.assign(byId(key), { href: address(from, to, key), ariaCurrent: key === rank ? "true" : null });
  controls.chart.choose(from, to);
  controls.title.textContent = title;
  document.title = `${title} · Image trends`;
}

async function list(query) {
  const typed = (text, month) => text?.replace(/^(\d{4})(?:\D(\d\d?))?$/, (_, year, own) => `${year}-${(own ?? month).padStart(2, "0")}`);
  const ends = ["from", "to"].map((key) => query.get("month") ?? query.get(key));
  if (ends.every(Boolean) && typed(ends[0], "1") > typed(ends[1], "12")) ends.reverse();
  const start = typed(ends[0], "1"), end = typed(ends[1], "12");
  const busiest = index.months.reduce((best, month, place) => (month.images >= index.months[best].images ? place : best), 0);
  const from = start ? names.findIndex((name) => name >= start) : end ? 0 : busiest;
  const to = end ? names.findLastIndex((name) => name <= end) : start ? names.length - 1 : busiest;
  const rank = Object.hasOwn(RANKS, query.get("rank")) ? query.get("rank") : "count";
  if (from < 0 || to < from) {
    const nearest = from < 0 ? names.length - 1 : from;
    chosen = { from: nearest, to: nearest, rank };
    showControls("No images", false);
    return [html("p", {}, "The crawl has no images from that time. The nearest month is ", html("a", { href: address(nearest, nearest) }, spoken(names[nearest])), ".")];
  }
  chosen = { from, to, rank };
  showControls(spokenSpan([numbers[from], numbers[to]]), false);
  const best = ranked(index, numbers, from, to, rank), month = from === to ? await load(`month-${names[from]}`) : null;
  const files = await Promise.all(best.map(async ({ id, place }) => (month ? month.cards[id] : (await details(place)).variants[0])));
  const leftOut = month ? 0 : Math.max(...index.months.slice(from, to + 1).map((each) => each.leftOut));
  const isDoubtful = best.length < index.top || leftOut >= best.at(-1)[rank];
  return listView(best, files, month, rank, compared(numbers, from, to), isDoubtful && leftOut);
}

async function picture(id) {
  const place = index.pictures.findIndex((each) => String(each.id) === id), counts = names.map(() => 0);
  for (const [month, count] of index.pictures[place]?.history ?? []) counts[month] = count;
  const peak = counts.indexOf(Math.max(...counts));
  chosen ??= { from: peak, to: peak, rank: "count" };
  showControls(place < 0 ? "No such picture" : `Picture ${id}`, place >= 0);
  if (place < 0) return [html("p", {}, "This page has only the pictures that top some period. Choose one above.")];
  return pictureView(await details(place), names, counts, (month) => go(month, month, "count"));
}

async function view(query) {
  if (!index) {
    index = await load("index");
    names = index.months.map(({ name }) => name);
    numbers = names.map(monthNumber);
    const images = index.months.reduce((sum, month) => sum + month.images, 0);
    document.querySelector("#totals").textContent = `${counted(images, "image")} over ${counted(names.length, "month")}`;
  }
  if (!names.length) return [html("p", {}, "The crawl has no usable images.")];
  controls ??= makeControls();
  return query.has("picture") ? picture(query.get("picture")) : list(query);
}

// The place in a list is kept in the browser's history, so it outlasts a reload.
function remember(focus = document.activeElement.id) {
  const here = { address: location.hash || "#", scroll: scrollY, focus };
  if (!content.ariaBusy) history.replaceState({ ...history.state, here }, "");
  return here;
}

async function show(event) {
  const own = ++turn, query = new URLSearchParams(location.hash.slice(1)), hadFocus = document.activeElement;
  if (handedOver) history.replaceState({ [query.has("picture") ? "list" : "here"]: handedOver }, "");
  [handedOver, content.ariaBusy, statusLine.textContent] = [null, "true", "Loading…"];
  const nodes = await view(query).catch((error) => [
    html("p", { role: "alert" }, error.message, " ", html("button", { id: "retry", class: "button", click: show }, "Try again")),
  ]);
  if (own !== turn) return;
  if (!controls) main.replaceChildren(content);
  content.replaceChildren(...nodes.flat().filter(Boolean));
  [content.ariaBusy, statusLine.textContent] = [null, ""];

  const here = history.state?.here, isStillThere = hadFocus !== document.body && hadFocus.isConnected && hadFocus.offsetParent !== null;
  const focus = document.getElementById(here?.focus) ?? (event && !isStillThere && controls?.title);
  if (focus) focus.focus({ preventScroll: true });
  if (here || !isStillThere) scrollTo(0, here?.scroll ?? 0);
}

history.scrollRestoration = "manual";
main.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#picture']");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) handedOver = remember(link.id);
});
addEventListener("scrollend", () => remember());
addEventListener("hashchange", show);
show();
