// Ranks the pictures over any period, as periods.py does when it chooses them.
"use strict";

const monthNumber = (name) => 12 * Number(name.slice(0, 4)) + Number(name.slice(5)) - 1;
const monthName = (number) => `${Math.floor(number / 12)}-${String((number % 12) + 1).padStart(2, "0")}`;

// The two spans of calendar months that a rise compares, or null in the crawl's first month.
// Where the crawl has no period of equal length before this one, its halves are compared.
function compared(numbers, from, to) {
  const first = numbers[from], last = numbers[to], length = last - first + 1, half = Math.floor(length / 2);
  if (from === to) return from ? { earlier: [numbers[from - 1], numbers[from - 1]], later: [first, last] } : null;
  if (first - length >= numbers[0]) return { earlier: [first - length, first - 1], later: [first, last] };
  return { earlier: [first, first + half - 1], later: [last - half + 1, last] };
}

// A picture's history has, for each of its months: its place, the copies, and pairs of the place of the month in which
// some hosts last had the picture (or -1) and their number.
function ranked(index, numbers, from, to, rank) {
  const spans = compared(numbers, from, to) ?? { earlier: [], later: [numbers[0], numbers[0]] };
  const isIn = (month, [first, last]) => numbers[month] >= first && numbers[month] <= last;
  return index.pictures.map(({ id, history }, place) => {
    const figures = { id, place, count: 0, hosts: 0, rising: 0 };
    for (const [month, count, ...returns] of history) {
      figures.rising += count * (isIn(month, spans.later) - isIn(month, spans.earlier));
      if (month < from || month > to) continue;
      figures.count += count;
      for (let at = 0; at < returns.length; at += 2) figures.hosts += returns[at] < from ? returns[at + 1] : 0;
    }
    return figures;
  }).filter(({ count, rising }) => count && (rank !== "rising" || from === to || rising > 0))
    .sort((a, b) => b[rank] - a[rank] || b.hosts - a.hosts || b.count - a.count || a.id - b.id)
    .slice(0, index.top);
}
