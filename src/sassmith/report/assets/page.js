
const report = JSON.parse(byId("data").textContent);
const SASS_WORDS = /(?<word>(?<=^|^@\S+ )[A-Z]\w*)|(?<register>\b(U?R(\d+|Z)|U?P[\dT])\b)|(?<number>\b0x[\da-f]+)/g;
const SOURCE_WORDS =
  /(?<dim>\/\/.*|^\s*#.*)|(?<word>\b(for|while|if|else|return|const|void|int|unsigned|float|double|extern|asm|def|__[a-z]+__)\b)|(?<number>\b\d[\w.]*)/g;
const MOST_LISTED = 4;

/** What is on show. `linked` and `marked` hold positions: those under the pointer, and those chosen. */
const view = { kernel: null, part: null, source: null, linked: new Set(), marked: new Set(), line: null };
/** For the kernel on show: by `keyOf`, each source line's positions and share of the time. */
let lines = new Map();
let flagged = { positions: new Set(), lines: new Set() };
let hottest = { instruction: 0, line: 0 };
const hitTests = {};

const keyOf = (file, line) => `${line}:${file}`;
const ranked = (amounts, format) =>
  Object.entries(amounts).slice(0, MOST_LISTED).map(([name, each]) => `${name} ${format(each)}`).join(", ");
const sourceKey = (index) => keyOf(view.source.file, view.source.lines[index][0]);

const sass = new List(byId("sass"), {
  row(index) {
    const each = view.kernel.instructions[index];
    const lost = total(each.lost);
    return make(
      "div", each.labels.length ? "row gap" : "row",
      heat(each.share, hottest.instruction),
      make("span", "place", each.offset.toString(16).padStart(4, "0")),
      make("span", "live", String(each.live)),
      make("span", "depth", " │║"[Math.min(each.depth, 2)]),
      make("span", "dim", each.control),
      make("span", "flag", flagged.positions.has(index) && "●"),
      highlighted(each.text, SASS_WORDS),
      lost >= 0.05 && make("span", "lost", `+${amount(lost)} ${Object.keys(each.lost)[0]}`),
      each.labels.length > 0 && make("span", "dim", ` ${each.labels.join(": ")}:`),
    );
  },
  state: (index) => ({ linked: view.linked.has(index), marked: view.marked.has(index) }),
  hover: pointAt,
  click: (index) => mark([index]),
  scroll: redrawPressure,
});

/** Indentation is halved, since the pane is narrow. */
const source = new List(byId("source"), {
  row(index) {
    const [number, text] = view.source.lines[index];
    const follows = !index || view.source.lines[index - 1][0] === number - 1;
    return make(
      "div", follows ? "row" : "row gap",
      heat(lines.get(sourceKey(index))?.share ?? 0, hottest.line),
      make("span", "place", String(number)),
      make("span", "flag", flagged.lines.has(sourceKey(index)) && "●"),
      highlighted(text.replace(/^( +)\1/, "$1"), SOURCE_WORDS),
    );
  },
  state: (index) => ({ linked: view.line === sourceKey(index) }),
  hover(index) {
    const line = lines.get(sourceKey(index));
    link(sourceKey(index), line?.positions ?? []);
    const made = line && `${amount(line.positions.length)} instructions, ${percent(line.share)} of the time`;
    byId("detail").textContent = `${view.source.name}:${view.source.lines[index][0]}: ${made ?? "no instructions"}`;
  },
  /** Each click goes on to the line's next instruction that is out of view. */
  click(index) {
    const positions = lines.get(sourceKey(index))?.positions;
    if (positions) sass.reveal(positions.find((each) => each >= sass.first + sass.visible) ?? positions[0]);
  },
});

function link(key, positions) {
  view.line = key;
  view.linked = new Set(positions);
  sass.draw();
  source.draw();
}

function pointAt(position) {
  const each = view.kernel.instructions[position];
  const key = each.file === undefined ? null : keyOf(each.file, each.line);
  if (key) {
    showSource(report.sources.findIndex((file) => file.file === each.file));
    source.reveal(view.source.lines.findIndex(([number]) => number === each.line));
  }
  link(key, [position]);
  byId("detail").textContent = describe(each);
}

function describe(each) {
  const facts = [
    `0x${each.offset.toString(16)} ${each.text}`,
    each.frames.map((frame) => `${baseName(frame.file)}:${frame.line}`).join(" inlined at "),
    `${each.live} registers live`,
    total(each.lost) > 0 && `cycles lost to ${ranked(each.lost, amount)}`,
  ];
  const traffic = (name, pair) => pair && `${amount(pair[0])} ${name} (at best ${amount(pair[1])})`;
  facts.push(
    traffic("shared wavefronts", each.shared_passes),
    traffic("global sectors", each.global_sectors),
    each.reads && `reads ${each.reads.join(", ")}`,
  );
  const measured = each.measured;
  if (measured) {
    const samples = total(measured.stalls);
    facts.push(
      `run ${amount(measured.executed)} times`,
      samples > 0 && `measured ${ranked(measured.stalls, (count) => percent(count / samples))}`,
    );
  }
  return facts.filter(Boolean).join("  ·  ");
}

function mark(positions, first = positions[0]) {
  view.marked = new Set(positions);
  sass.reveal(first);
  pointAt(first);
}

function showSource(index) {
  if (view.source === report.sources[index]) return;
  view.source = report.sources[index];
  byId("file").selectedIndex = index;
  byId("source-caption").textContent = view.source.found ? "" : `not found, or needs --source-dir: ${view.source.file}`;
  source.reset(view.source.lines.length);
}

function redrawPressure() {
  hitTests.pressure = drawPressure(byId("pressure"), view.kernel, sass.first, sass.visible);
}

function showPart(part) {
  view.part = part;
  view.kernel.parts.forEach((each, n) => byId("loops").children[n].classList.toggle("chosen", each === part));
  byId("timeline-caption").textContent = `${part.title}: ${amount(part.cycles)} cycles a warp, predicted`;
  byId("legend").replaceChildren(
    ...["issue", ...Object.keys(part.lost)].flatMap((name) => [swatch("i", name), name]),
  );
  hitTests.timeline = drawTimeline(byId("timeline"), view.kernel, part);
}

function swatch(tag, name, weight) {
  const element = make(tag, "");
  element.style.background = colourOf(name);
  if (weight) element.style.flexGrow = weight;
  return element;
}

function card(className, title, share, onClick, ...children) {
  const top = make("div", "top", make("span", "", title), make("span", "", percent(share)));
  const button = make("button", `card ${className}`, top, ...children);
  button.addEventListener("click", onClick);
  return button;
}

function findingCard(finding) {
  const positions = finding.offsets.map((offset) => positionAt(view.kernel, offset));
  const place = finding.file ? `${baseName(finding.file)}:${finding.line}` : `0x${finding.offset.toString(16)}`;
  return card(
    finding.severity, finding.rule, finding.share, () => mark(positions, positionAt(view.kernel, finding.offset)),
    make("p", "", `${place}: ${finding.message}`),
    make("p", "dim", ...finding.help.split("`").map((text, n) => (n % 2 ? make("code", "", text) : text))),
  );
}

function partCard(part) {
  const measured = part.measured_cycles ? ` (${amount(part.measured_cycles)} measured)` : "";
  const choose = () => {
    showPart(part);
    mark(part.chain.map((offset) => positionAt(view.kernel, offset)));
  };
  const slots = Object.entries({ issue: part.instructions, ...part.lost });
  return card(
    "", part.title, part.share, choose,
    make("div", "stack", ...slots.map(([name, cycles]) => swatch("span", name, cycles))),
    make("p", "", `${amount(part.instructions)} instructions in ${amount(part.cycles)} cycles${measured}, bound by ${part.bound}`),
    part.tensor_cores && make("p", "", `tensor cores: ${percent(part.tensor_cores.share)} busy`),
    part.tensor_cores && total(part.tensor_cores.waits) > 0 && make("p", "dim", `they wait for ${ranked(part.tensor_cores.waits, amount)}`),
    make("p", "dim", `critical chain: ${amount(part.chain_cycles)} cycles, marked on a click`),
    part.measured_stalls && make("p", "dim", `measured: ${ranked(part.measured_stalls, percent)}`),
  );
}

function figures(kernel) {
  const figure = (value, text, className = "") =>
    make("div", `card ${className}`, make("b", "", value), make("span", "dim", text));
  const { occupancy: fit, profile } = kernel;
  const free = kernel.entry ? `, ${kernel.free_registers} free` : "";
  const grid = kernel.blocks_per_sm < fit.blocks ? `; the grid gives ${kernel.blocks_per_sm} of ${fit.blocks} blocks` : "";
  return [
    figure(`${kernel.registers} registers`, `${kernel.live_registers} live at the peak${free}`),
    kernel.entry && figure(`${fit.warps}/${fit.most_warps} warps`, `limited by ${fit.limited_by.join(" and ")}${grid}`),
    profile && figure(`${amount(profile.seconds * 1e6)} µs`, `on the ${profile.device}; pipes: ${ranked(profile.pipes, percent)}`, "wide"),
  ].filter(Boolean);
}

/** A line's share takes in the functions that were inlined into it. */
function indexLines(kernel) {
  const found = new Map();
  kernel.instructions.forEach((each, position) => {
    for (const key of new Set(each.frames.map((frame) => keyOf(frame.file, frame.line)))) {
      if (!found.has(key)) found.set(key, { positions: [], share: 0 });
      found.get(key).positions.push(position);
      found.get(key).share += each.share;
    }
  });
  return found;
}

function showKernel(index) {
  const kernel = report.kernels[index];
  const findings = report.findings.filter((finding) => finding.kernel === kernel.name);
  const greatest = (items) => items.reduce((most, each) => (each.share > most.share ? each : most), items[0]);
  Object.assign(view, { kernel, source: null, marked: new Set(), linked: new Set(), line: null });
  lines = indexLines(kernel);
  hottest = { instruction: greatest(kernel.instructions).share, line: greatest([...lines.values()])?.share };
  flagged = {
    positions: new Set(findings.map((finding) => positionAt(kernel, finding.offset))),
    lines: new Set(findings.map((finding) => keyOf(finding.file, finding.line))),
  };
  byId("kernel").selectedIndex = index;
  byId("source-pane").hidden = !kernel.instructions.some((each) => each.file !== undefined);
  byId("figures").replaceChildren(...figures(kernel));
  byId("findings").replaceChildren(...(findings.length ? findings.map(findingCard) : [make("div", "card dim", "None.")]));
  byId("loops").replaceChildren(...kernel.parts.map(partCard));
  byId("notes").replaceChildren(...kernel.notes.map((note) => make("p", "dim", `Note: ${note}.`)));
  byId("pressure-caption").textContent = `${amount(kernel.instructions.length)} instructions; loops are darker`;
  const time = kernel.parts[0].measured_stalls ? "measured time" : "predicted time";
  byId("columns").textContent = `${time}, offset, live registers, control code, instruction, cycles lost before it`;
  source.reset(0);
  sass.reset(kernel.instructions.length);
  showPart(greatest(kernel.parts));
  const start = findings[0]?.offset ?? view.part.offset;
  sass.reveal(positionAt(kernel, start));
  pointAt(positionAt(kernel, start));
  redrawPressure();
}

function start() {
  for (const kernel of report.kernels) byId("kernel").add(new Option(kernel.title));
  for (const file of report.sources) byId("file").add(new Option(file.name));
  byId("kernel").addEventListener("change", (event) => showKernel(event.target.selectedIndex));
  byId("file").addEventListener("change", (event) => showSource(event.target.selectedIndex));
  for (const name of ["pressure", "timeline"]) {
    const position = (event) => hitTests[name](event.offsetX, event.offsetY);
    byId(name).addEventListener("mousemove", (event) => pointAt(position(event)));
    byId(name).addEventListener("click", (event) => mark([position(event)]));
  }
  const redraw = () => {
    showPart(view.part);
    redrawPressure();
    sass.draw();
    source.draw();
  };
  addEventListener("resize", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  showKernel(Math.max(report.kernels.findIndex((kernel) => kernel.name === report.findings[0]?.kernel), 0));
}

if (report.kernels.length) start();
else byId("detail").textContent = "This module has no kernels.";
