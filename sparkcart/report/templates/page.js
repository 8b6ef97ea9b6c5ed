"use strict";
// Only unfolded nodes are drawn, so a tree's size does not slow the page. Names go in as text, never as markup.
const byId = (id) => document.getElementById(id);
const { nodes, firstUnfolded, byHand, colours, classNames, figureName } = JSON.parse(byId("data").textContent);
const WIDTH = 176, ACROSS = 208, GAP = 7, MARGIN = 4, MOST_DRAWN = 3000, RULES_AT_FIRST = 32;
const PAPER = { width: 700, height: 880 }; // what A4 and Letter both leave for the drawing, in CSS pixels
const LEAST_ZOOM = { screen: 0.75, paper: 0.64 }; // a smaller diagram is hard to read, so an outline takes its place

const parent = [-1], depth = [0];
nodes.left.forEach((left, node) => {
  if (left >= 0) for (const child of [left, left + 1]) [parent[child], depth[child]] = [node, depth[node] + 1];
});
let unfolded = new Set(firstUnfolded), selected = -1, drawn = [], isOutline = false, isPrinting = false;

const whole = (number) => number.toLocaleString("en");

function add(into, tag, className, text = "") {
  return into.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function addShape(into, tag, attributes) {
  const shape = into.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return shape;
}

function pathTo(node) {
  const path = [];
  for (; node >= 0; node = parent[node]) path.push(node);
  return path.reverse();
}

function visibleNodes() {
  const depthFirst = [], waiting = [0];
  while (waiting.length) {
    const node = waiting.pop();
    depthFirst.push(node);
    if (unfolded.has(node)) waiting.push(nodes.left[node] + 1, nodes.left[node]);
  }
  return depthFirst;
}

const deepest = () => drawn.reduce((most, node) => Math.max(most, depth[node]), 0);
const diagramWidth = () => 4 * MARGIN + WIDTH + ACROSS * deepest();

// Each subtree gets a band tall enough for its boxes, and a parent sits between its children, within its band.
function layOut(heights) {
  const children = (node) => (unfolded.has(node) ? [nodes.left[node], nodes.left[node] + 1] : []);
  const bands = new Map(), starts = new Map([[0, MARGIN]]), middles = new Map(), upwards = [...drawn].reverse();
  for (const node of upwards) {
    bands.set(node, Math.max(heights.get(node) + GAP, children(node).reduce((sum, child) => sum + bands.get(child), 0)));
  }
  for (const node of drawn.filter((each) => unfolded.has(each))) {
    const [upper, lower] = children(node);
    starts.set(upper, starts.get(node));
    starts.set(lower, starts.get(node) + bands.get(upper));
  }
  for (const node of upwards) {
    const [upper, lower] = children(node), half = (heights.get(node) + GAP) / 2;
    const wanted = unfolded.has(node) ? (middles.get(upper) + middles.get(lower)) / 2 : 0;
    middles.set(node, Math.min(Math.max(wanted, starts.get(node) + half), starts.get(node) + bands.get(node) - half));
  }
  return { middles, height: bands.get(0) + 2 * MARGIN };
}

function drawNode(into, node) {
  const box = add(into, "div", "node");
  box.id = `node-${node}`;
  box.classList.toggle("leaf", nodes.left[node] < 0);
  box.classList.toggle("selected", node === selected);
  box.style.setProperty("--depth", depth[node]);
  const card = add(box, "button", "card");
  card.onclick = () => change(node, ".card", () => select(node));
  add(card, "span", "id", `#${node}`);
  const branch = add(card, "span", "branch", nodes.branch[node]);
  if (byHand.includes(node)) add(branch, "em", "", "split by hand");
  const bar = add(card, "span", "bar");
  for (const [colour, share] of nodes.bar[node]) {
    add(bar, "i", "").style.cssText = `width:${100 * share}%;background:${colours[colour]}`;
  }
  add(card, "b", "figure", nodes.figure[node]);
  add(card, "span", "rows", `${whole(nodes.rows[node])} ${nodes.rows[node] === 1 ? "row" : "rows"}`);
  if (nodes.left[node] >= 0) drawToggle(box, node);
  return box;
}

function drawToggle(box, node) {
  const toggle = add(box, "button", "toggle", unfolded.has(node) ? "−" : "+");
  toggle.setAttribute("aria-expanded", unfolded.has(node));
  toggle.setAttribute("aria-label", `Branches of node ${node}`);
  toggle.onclick = () => {
    change(node, ".toggle", () => unfolded.delete(node) || unfolded.add(node));
    byId(`node-${nodes.left[node]}`)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
}

// Returns the diagram's size. The boxes are measured first, so that a long rule is never cut short.
function drawDiagram(canvas) {
  canvas.className = "diagram";
  canvas.style.cssText = `--box-width:${WIDTH}px;--across:${ACROSS}px;--margin:${MARGIN}px`;
  canvas.replaceChildren();
  const edges = addShape(canvas, "svg", {}), boxes = new Map(drawn.map((node) => [node, drawNode(canvas, node)]));
  const heights = new Map(drawn.map((node) => [node, boxes.get(node).offsetHeight]));
  const { middles, height } = layOut(heights), width = diagramWidth(), taken = new Set(pathTo(selected));
  for (const node of drawn) {
    const x = MARGIN + ACROSS * depth[node], y = middles.get(node);
    boxes.get(node).style.top = `${y - heights.get(node) / 2}px`;
    if (node === 0) continue;
    const fromX = x - ACROSS + WIDTH, fromY = middles.get(parent[node]), bend = (x + fromX) / 2;
    addShape(edges, "path", {
      d: `M${fromX} ${fromY}C${bend} ${fromY} ${bend} ${y} ${x} ${y}`,
      class: taken.has(node) ? "taken" : "",
      "stroke-width": 1.5 + (12 * nodes.rows[node]) / nodes.rows[0],
    });
  }
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  return { width, height };
}

// A line for each node, so it fits any width and can run over several pages.
function drawOutline(canvas) {
  canvas.className = "outline";
  canvas.style.cssText = `--indent:min(${isPrinting ? 14 : 20}px, ${40 / Math.max(deepest(), 1)}cqw)`;
  canvas.replaceChildren();
  for (const node of drawn) drawNode(canvas, node);
}

function draw() {
  const canvas = byId("canvas");
  drawn = visibleNodes();
  if (isPrinting) {
    const { width, height } = drawDiagram(canvas), zoom = Math.min(1, PAPER.width / width, PAPER.height / height);
    if (zoom >= LEAST_ZOOM.paper) canvas.style.zoom = zoom;
    else drawOutline(canvas);
  } else if (isOutline) {
    drawOutline(canvas);
  } else {
    const { width } = drawDiagram(canvas);
    canvas.style.zoom = Math.max(Math.min(1, byId("window").clientWidth / width), LEAST_ZOOM.screen);
  }
  byId("layout").textContent = isOutline ? "Show as diagram" : "Show as outline";
  byId("unfold").disabled = !folded().length || drawn.length + 2 * folded().length > MOST_DRAWN;
  byId("fold").disabled = drawn.length === 1;
}

// Redraws, keeping the keyboard's focus and, as far as scrolling allows, the node's place on screen.
function change(node, control, action) {
  const top = () => byId(`node-${node}`).getBoundingClientRect().top, before = top();
  action();
  draw();
  window.scrollBy(0, top() - before);
  byId(`node-${node}`).querySelector(control).focus({ preventScroll: true });
}

function select(node) {
  selected = node;
  const shares = [...nodes.bar[node]].sort((a, b) => b[1] - a[1]);
  const outcome = classNames.length
    ? shares.map(([position, share]) => `${classNames[position]} ${(100 * share).toFixed(1)}%`).join(", ")
    : `${figureName} ${nodes.figure[node]}`;
  const path = pathTo(node).map((each) => nodes.branch[each]).join("  →  ");
  byId("detail").textContent = `Node ${node} · ${whole(nodes.rows[node])} training rows · ${outcome}\n${path}`;
}

function folded() {
  return drawn.filter((node) => nodes.left[node] >= 0 && !unfolded.has(node));
}

function redrawAfter(action) {
  return () => {
    action();
    draw();
  };
}

byId("unfold").onclick = redrawAfter(() => folded().forEach((node) => unfolded.add(node)));
byId("fold").onclick = redrawAfter(() => {
  const lowest = deepest();
  unfolded = new Set(drawn.filter((node) => unfolded.has(node) && depth[node] < lowest - 1));
});
byId("reset").onclick = redrawAfter(() => (unfolded = new Set(firstUnfolded)));
byId("layout").onclick = redrawAfter(() => (isOutline = !isOutline));

const body = document.querySelector("#rules tbody"), byScore = [...body.rows];
let rules = byScore, mostRules = RULES_AT_FIRST;

function listRules() {
  const wanted = byId("search").value.toLowerCase();
  let matches = 0;
  for (const row of rules) {
    const match = !wanted || row.cells[1].textContent.toLowerCase().includes(wanted);
    row.hidden = !match || ++matches > mostRules;
  }
  const shown = Math.min(matches, mostRules);
  byId("listed").textContent = shown < rules.length ? `Showing ${whole(shown)} of ${whole(matches)}.` : "";
  byId("more").hidden = matches <= mostRules;
}

byId("search").oninput = listRules;
byId("order").onchange = (event) => {
  const size = (row) => Number(row.cells[3].textContent.replaceAll(",", ""));
  rules = event.target.value === "score" ? byScore : [...byScore].sort((a, b) => size(b) - size(a));
  for (const row of rules) body.append(row);
  listRules();
};
byId("more").onclick = () => {
  mostRules *= 4;
  listRules();
};
function showLeaf(event) {
  if (event.target.tagName !== "A") return;
  event.preventDefault();
  const leaf = Number(event.target.textContent);
  pathTo(parent[leaf]).forEach((node) => unfolded.add(node));
  select(leaf);
  draw();
  byId(`node-${leaf}`).scrollIntoView({ block: "center", inline: "center" });
}
for (const table of document.querySelectorAll("table.leaves")) table.onclick = showLeaf;

window.onbeforeprint = redrawAfter(() => (isPrinting = true));
window.onafterprint = redrawAfter(() => (isPrinting = false));
const printMedia = matchMedia("print"); // previews and converters may switch to it without those events
printMedia.onchange = redrawAfter(() => (isPrinting = printMedia.matches));

drawn = visibleNodes();
isOutline = byId("window").clientWidth / diagramWidth() < LEAST_ZOOM.screen;
draw();
listRules();
