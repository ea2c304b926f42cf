// What a list of pictures and a picture's own page show.
"use strict";

const FOLDER = document.currentScript.src.replace(/views\.js$/, "");
const SCATTERED = 10, LONGEST_URL = 64;

const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
const copies = (count) => counted(count, "copy", "copies");
const spoken = (name) => new Date(`${name}-01T00:00Z`).toLocaleDateString("en", { month: "long", year: "numeric", timeZone: "UTC" });
const spokenSpan = ([first, last]) => [...new Set([first, last])].map((number) => spoken(monthName(number))).join(" to ");
const panel = (title, caption, ...children) => html("section", { class: "panel" }, html("h2", {}, title), html("p", {}, caption), children);

// A long URL loses its middle, so that the file's name stays.
function shortened(url) {
  const text = url.replace(/^https?:\/\//, ""), path = text.split("?")[0], file = path.slice(path.lastIndexOf("/"));
  return text.length <= LONGEST_URL ? text : `${path.split("/")[0].slice(0, LONGEST_URL / 2)}/…${file.slice(-LONGEST_URL)}`;
}

function card(file, attributes, badge, ...facts) {
  const image = file.thumbnail
    ? html("img", { src: FOLDER + file.thumbnail, alt: "", loading: "lazy" })
    : html("div", { class: "blank" }, "no thumbnail");
  const bytes = file.bytes < 1000 ? `${file.bytes} B` : `${whole(Math.round(file.bytes / 1000))} kB`;
  return html("li", {}, html(attributes.href ? "a" : "div", { class: "card", ...attributes }, image, badge,
    html("div", { class: "facts" }, facts, html("p", {}, `${file.width} × ${file.height}${file.bytes ? ` · ${bytes}` : ""}`),
      html("p", { class: "url", title: file.url }, shortened(file.url)))));
}

// `month` is null for a longer period, whose cards show each picture's commonest variant.
function listView(best, files, month, rank, spans, mostLeftOut) {
  const isRising = rank === "rising";
  const cards = best.map(({ id, count, hosts, rising }, place) => card(files[place], { id: `card-${id}`, href: `#picture=${id}` },
    html("span", { class: "rank" }, String(place + 1)),
    isRising && spans && html("span", { class: "rise" }, `${rising > 0 ? "+" : ""}${whole(rising)}`),
    html("strong", {}, copies(count)), html("p", {}, counted(hosts, "host"))));
  const notes = [
    isRising && !spans && "This is the crawl's first month, so there is nothing to rise from.",
    isRising && spans && `The gain in copies: ${spokenSpan(spans.later)}, against ${spokenSpan(spans.earlier)}.`,
    !best.length && "No picture gained.",
    mostLeftOut && `Pictures with up to ${copies(mostLeftOut)} in all may be missing from this period's list.`,
  ];
  return [
    notes.filter(Boolean).map((note) => html("p", { class: "note" }, note)),
    html("ol", { class: "grid" }, cards),
    month && monthCharts(month, best.slice(0, SCATTERED)),
  ];
}

function monthCharts(month, best) {
  const legend = html("div", { class: "legend" }, best.map(({ id }, place) => html("a", { id: `legend-${id}`, href: `#picture=${id}` },
    svg("svg", { viewBox: "0 0 2 2", "aria-hidden": "true" }, svg("circle", { cx: 1, cy: 1, r: 1, fill: COLOURS[place] })), `No. ${place + 1}`)));
  return html("div", { class: "pair" },
    panel("How alike the top pictures are",
      "Each dot is a version of one of the first pictures above, and larger if it has more copies. Versions that look alike lie close together.",
      scatterChart(best.map(({ id }) => month.scatter[id])), legend),
    panel(`${counted(month.clusters, "picture")}, by their copies`,
      "Each bar counts the month's pictures that have so many copies. Most have few.", sizeChart(month.sizes)));
}

function pictureView(picture, names, counts, pick) {
  const total = counts.reduce((a, b) => a + b), first = names[counts.findIndex(Boolean)], peak = names[counts.indexOf(Math.max(...counts))];
  const variants = picture.variants.map((variant) => card(variant, {}, null, html("strong", {}, copies(variant.count)),
    variant.edits.length > 0 && html("p", { class: "edits" }, variant.edits.join(", "))));
  const more = (count, what) => count > 0 && html("p", { class: "note" }, `and ${whole(count)} more${what}`);
  return [
    html("p", {}, `${copies(total)} on ${counted(picture.hosts, "host")}, in ${counted(picture.versions, "variant")} by size and edit. First seen in ${spoken(first)}, most in ${spoken(peak)}.`),
    html("ul", { class: "grid", "aria-label": "The commonest variants" }, variants),
    more(picture.versions - variants.length, " variants"),
    panel("Copies per month", "Choose a month to see its top pictures.", timeline("history", "copies", names, counts, pick).node),
    panel("Seen at", null, html("ul", { class: "urls" }, picture.urls.map((url) => html("li", {}, url))), more(picture.moreUrls, "")),
  ];
}
