// Draws the chosen series. Strings from the user's table enter the page only as text, never as HTML.
const data = JSON.parse(document.getElementById("series-data").textContent);
const bytes = atob(data.levels), { steps, horizon } = data;
const menu = document.getElementById("series"), chart = document.getElementById("chart");
const [before, after] = data.affixes;
const precision = (size) => (size >= 1000 ? { maximumFractionDigits: 0 } : before ? { minimumFractionDigits: 2, maximumFractionDigits: 2 } : { maximumSignificantDigits: 3 });
const digits = (value) => before + value.toLocaleString("en", precision(Math.abs(value))) + after;

function values(series, start, count) {
  return Array.from({ length: count }, (_, k) => {
    const at = 2 * (series * (steps + 6 * horizon) + start + k);
    const level = bytes.charCodeAt(at) + 256 * bytes.charCodeAt(at + 1);
    return level === 65535 ? NaN : data.least[series] + level * data.unit[series];
  });
}

function timeAt(series, step) {
  const times = data.times[data.axis[series]], time = times[step - (steps + horizon - times.length)];
  if (!data.dated) return String(+time.toFixed(3));
  const moment = new Date(1000 * time), clock = data.hourly ? { timeStyle: "short" } : {};
  return moment.toLocaleString("sv", { dateStyle: "short", timeZone: data.zone, ...clock });
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS(chart.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  chart.append(made);
}

function draw() {
  const series = Number(menu.value), past = values(series, 0, steps);
  const [tested, ahead] = [0, 3].map((part) => [0, 1, 2].map((k) => values(series, steps + (part + k) * horizon, horizon)));
  const width = chart.parentElement.clientWidth, height = 280, left = 64, top = 10, bottom = 28;
  const first = Math.max(0, past.findIndex(Number.isFinite)), last = steps - 1 + horizon * ahead[0].some(Number.isFinite);
  const least = data.least[series], range = 65534 * data.unit[series] || 1;
  const x = (step) => left + ((width - left - 8) * (step - first)) / Math.max(1, last - first);
  const y = (value) => top + (height - top - bottom) * (1 - (value - least) / range);
  const points = (own, start) => own.flatMap((value, k) => (Number.isNaN(value) || start + k < first ? [] : [`${x(start + k)},${y(value)}`]));
  chart.replaceChildren();
  chart.setAttribute("viewBox", `0 0 ${width} ${height}`);
  chart.setAttribute("aria-label", menu.selectedOptions[0].text);
  const power = 10 ** Math.floor(Math.log10(range / 3)), tick = power * [5, 2, 1].find((m) => m * power <= range / 3);
  for (let k = Math.ceil(least / tick); k * tick <= least + range; k++) {
    shape("line", { x1: left, x2: width, y1: y(k * tick), y2: y(k * tick), stroke: "var(--line)" });
    shape("text", { x: left - 6, y: y(k * tick) + 4, "text-anchor": "end" }, before + (k * tick || 0).toLocaleString("en", { notation: "compact", maximumSignificantDigits: 5 }));
  }
  const labels = width < 560 ? [[first, "start"], [last, "end"]] : [[first, "start"], [(first + last) >> 1, "middle"], [last, "end"]];
  for (const [step, anchor] of labels) shape("text", { x: x(step), y: height - 6, "text-anchor": anchor }, timeAt(series, step));
  const line = (own, stroke, size) => shape("polyline", { points: [...own, ...own.slice(-1)].join(" "), fill: "none", stroke, "stroke-width": own.length > 1 ? size : 7, "stroke-linecap": "round" });
  line(points(past, 0), "var(--ink)", 1.2);
  for (const [[middle, low, high], start, colour] of [[tested, data.tested[series], "var(--orange)"], [ahead, steps, "var(--blue)"]]) {
    shape("polygon", { points: [...points(low, start), ...points(high, start).reverse()].join(" "), fill: colour, stroke: colour, "stroke-width": horizon > 1 ? 0 : 6, opacity: 0.2 });
    line(points(middle, start), colour, 2);
  }
  const rows = ahead[0].flatMap((value, k) => (Number.isNaN(value) ? [] : [[timeAt(series, steps + k), ...ahead.map((own) => digits(own[k]))]]));
  document.getElementById("steps")?.replaceChildren(...rows.map((cells) => {
    const row = document.createElement("tr");
    cells.forEach((text, k) => Object.assign(row.insertCell(), { textContent: text, className: k ? "n" : "" }));
    return row;
  }));
}

document.getElementById("chooser").hidden = false;
menu.addEventListener("change", draw);
addEventListener("resize", draw);
for (const link of document.querySelectorAll("[data-series]")) {
  link.addEventListener("click", () => { menu.value = link.dataset.series; draw(); });
}
draw();
