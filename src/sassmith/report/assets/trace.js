
const trace = JSON.parse(byId("data").textContent);
const PALETTE = ["branch", "issue", "stall", "barrier", "scoreboard", "pipe", "result-bus", "bank", "fetch"];
const GUTTER = 130, LANE = 14, GAP = 5, MOST_ROWS = 256;
const rowHeight = GAP + LANE * (1 + Math.max(...trace.regions.map((region) => region.level)));
const styleOf = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const colourName = (index) => PALETTE[index % PALETTE.length];
const canvas = byId("spans");
let warps, view;

function showTable() {
  const numbers = [...Array(trace.warps_per_block).keys()];
  const heads = ["region", "instructions", "spans a warp", "mean cycles", "10%", "90%", "of the time"];
  const row = (tag, cells) => make("tr", "", ...cells.map((cell) => make(tag, "", cell)));
  const rows = trace.regions.map((region, index) => {
    const swatch = make("span", "swatch");
    swatch.style.background = colourOf(colourName(index));
    swatch.style.marginLeft = `${14 * region.level}px`;
    const figures = [region.instructions, region.spans_per_warp, region.mean, region.p10, region.p90].map(amount);
    const means = region.by_warp.map((mean) => (mean === null ? "-" : amount(mean)));
    return row("td", [make("span", "", swatch, region.name), ...figures, percent(region.share), ...means]);
  });
  byId("table").append(make("table", "", row("th", [...heads, ...numbers.map((n) => `warp ${n}`)]), ...rows));
  return rows;
}

/** The warps that ran during the cycles in view. */
const visibleWarps = () => warps.filter((each) => each.end > view.from && each.start < view.to).slice(0, MOST_ROWS);
const cyclesPerPixel = () => (view.to - view.from) / (canvas.clientWidth - GUTTER);
const xOf = (cycle, scale) => GUTTER + (cycle - view.from) / scale;
const cycleAt = (x) => view.from + (x - GUTTER) * cyclesPerPixel();

function penOf(element, height) {
  element.style.height = `${height}px`;
  [element.width, element.height] = [element.clientWidth * devicePixelRatio, height * devicePixelRatio];
  const pen = element.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
}

function drawAxis(scale) {
  const pen = penOf(byId("axis"), 20);
  const decade = 10 ** Math.floor(Math.log10(100 * scale));
  const step = Math.max(decade * [1, 2, 5, 10].find((factor) => factor * decade >= 100 * scale), 1);
  pen.fillStyle = styleOf("dim");
  for (let cycle = Math.ceil(view.from / step) * step; cycle < view.to; cycle += step) {
    pen.fillRect(xOf(cycle, scale), 4, 1, 16);
    pen.fillText(amount(cycle), xOf(cycle, scale) + 4, 10);
  }
}

function draw() {
  const shown = visibleWarps(), pen = penOf(canvas, shown.length * rowHeight + GAP), scale = cyclesPerPixel();
  const colours = trace.regions.map((_, index) => styleOf(colourName(index)));
  const [faint, text] = [styleOf("line"), styleOf("text")];
  function bar(start, cycles, top, height, colour, title) {
    const left = Math.max(xOf(start, scale), GUTTER), width = xOf(start + cycles, scale) - left;
    if (width <= 0 || start > view.to) return;
    pen.fillStyle = colour;
    pen.fillRect(left, top, width > 4 ? width - 1 : width, height);
    if (width > 40 && title && pen.measureText(title).width < width - 8) {
      pen.fillStyle = colour === colours[2] ? "#000" : "#fff";
      pen.fillText(title, left + 4, top + height / 2 + 1);
    }
  }
  shown.forEach((warp, row) => {
    const top = GAP + row * rowHeight;
    pen.fillStyle = text;
    pen.fillText(`block ${warp.block}, warp ${warp.warp}`, 10, top + (rowHeight - GAP) / 2);
    bar(warp.start, warp.end - warp.start, top, rowHeight - GAP - 1, faint);
    for (const [index, start, cycles] of warp.spans) {
      const region = trace.regions[index];
      bar(start, cycles, top + LANE * region.level, LANE - 1, colours[index], region.name);
    }
  });
  drawAxis(scale);
}

function look(from, to) {
  const end = Math.max(...warps.map((each) => each.end), 1), width = Math.min(Math.max(to - from, 20), end);
  from = Math.min(Math.max(from, 0), end - width);
  view = { from, to: from + width };
  draw();
}

function zoom(factor, centre = (view.from + view.to) / 2) {
  look(centre - (centre - view.from) * factor, centre + (view.to - centre) * factor);
}

/** Starts with a dozen spans from the middle of the first warp, since a whole kernel is only a blur. */
function choose(number) {
  warps = trace.multiprocessors[number].warps;
  const spans = warps[0].spans.filter(([index]) => !trace.regions[index].level), middle = spans.length >> 1;
  if (spans.length > 12) look(spans[middle - 3][1], spans[middle + 3][1]);
  else look(0, Infinity);
}

function point(event) {
  const warp = visibleWarps()[Math.floor((event.offsetY - GAP) / rowHeight)], cycle = cycleAt(event.offsetX);
  const level = Math.floor(((event.offsetY - GAP) % rowHeight) / LANE);
  const isThere = ([index, start, cycles]) => trace.regions[index].level === level && start <= cycle && cycle < start + cycles;
  const [index, start, cycles] = (event.offsetX >= GUTTER && warp?.spans.find(isThere)) || [];
  tableRows.forEach((row, number) => row.classList.toggle("pointed", number === index));
  byId("pointed").textContent = index === undefined ? "" :
    `${trace.regions[index].name}: ${amount(cycles)} cycles from ${amount(start)}, in block ${warp.block}, warp ${warp.warp}`;
}

const tableRows = showTable();
byId("multiprocessor").append(...trace.multiprocessors.map((each) => make("option", "", `SM ${each.number}`)));
byId("multiprocessor").onchange = (event) => choose(event.target.selectedIndex);
byId("closer").onclick = () => zoom(0.5);
byId("farther").onclick = () => zoom(2);
byId("whole").onclick = () => look(0, Infinity);
canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
canvas.onpointermove = (event) => {
  const moved = event.buttons ? event.movementX * cyclesPerPixel() : 0;
  if (moved) look(view.from - moved, view.to - moved);
  else point(event);
};
canvas.onwheel = (event) => {
  if (!event.ctrlKey) return;
  event.preventDefault();
  zoom(Math.exp(event.deltaY / 300), cycleAt(event.offsetX));
};
window.onresize = draw;
choose(0);
