"use strict";
// Only unfolded nodes are drawn, so a tree's size does not slow the page. Names go in as text, never as markup.
const byId = (id) => document.getElementById(id);
const { nodes, names, colours } = JSON.parse(byId("data").textContent);
const WIDTH = 190, HEIGHT = 64, ACROSS = 236, DOWN = 71, MARGIN = 4, MOST_DRAWN = 3000, RULES_AT_FIRST = 25;

const parent = [-1], depth = [0];
nodes.left.forEach((left, node) => {
  if (left >= 0) for (const child of [left, left + 1]) [parent[child], depth[child]] = [node, depth[node] + 1];
});
let unfolded = new Set(nodes.open), selected = -1, drawn = [];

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

// Each tip gets a line of its own, and a parent sits between its children.
function layOut() {
  const tops = new Map(), waiting = [0];
  let tips = 0;
  drawn = [];
  while (waiting.length) {
    const node = waiting.pop();
    drawn.push(node);
    if (unfolded.has(node)) waiting.push(nodes.left[node] + 1, nodes.left[node]);
    else tops.set(node, MARGIN + DOWN * tips++);
  }
  for (const node of [...drawn].reverse()) {
    if (unfolded.has(node)) tops.set(node, (tops.get(nodes.left[node]) + tops.get(nodes.left[node] + 1)) / 2);
  }
  return { tops, height: MARGIN + DOWN * tips };
}

function drawNode(into, node, x, y) {
  const box = add(into, "div", "node");
  box.id = `node-${node}`;
  box.classList.toggle("leaf", nodes.left[node] < 0);
  box.classList.toggle("selected", node === selected);
  box.style.cssText = `left:${x}px;top:${y}px;width:${WIDTH}px;height:${HEIGHT}px`;
  const card = add(box, "button", "card");
  card.title = `Node ${node}: ${nodes.branch[node]} → ${nodes.prediction[node]}`;
  card.onclick = () => change(node, ".card", () => select(node));
  add(card, "b", "", nodes.branch[node]);
  const bar = add(card, "span", "bar");
  for (const [colour, share] of nodes.bar[node]) {
    add(bar, "i", "").style.cssText = `width:${100 * share}%;background:${colours[colour]}`;
  }
  const facts = add(card, "span", "facts");
  add(facts, "span", "", nodes.prediction[node]);
  add(facts, "span", "", `${whole(nodes.rows[node])} ${nodes.rows[node] === 1 ? "row" : "rows"}`);
  if (nodes.left[node] < 0) return;
  const toggle = add(box, "button", "toggle", unfolded.has(node) ? "−" : "+");
  toggle.setAttribute("aria-expanded", unfolded.has(node));
  toggle.setAttribute("aria-label", `Branches of node ${node}`);
  toggle.onclick = () => {
    change(node, ".toggle", () => unfolded.delete(node) || unfolded.add(node));
    byId(`node-${nodes.left[node]}`)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
}

function draw() {
  const { tops, height } = layOut(), taken = new Set(pathTo(selected));
  const width = 4 * MARGIN + WIDTH + ACROSS * drawn.reduce((most, node) => Math.max(most, depth[node]), 0);
  const fresh = document.createDocumentFragment(), edges = addShape(fresh, "svg", { width, height });
  for (const node of drawn) {
    const x = MARGIN + ACROSS * depth[node], y = tops.get(node) + HEIGHT / 2;
    drawNode(fresh, node, x, tops.get(node));
    if (node === 0) continue;
    const fromX = x - ACROSS + WIDTH, fromY = tops.get(parent[node]) + HEIGHT / 2, bend = (x + fromX) / 2;
    addShape(edges, "path", {
      d: `M${fromX} ${fromY}C${bend} ${fromY} ${bend} ${y} ${x} ${y}`,
      class: taken.has(node) ? "taken" : "",
      "stroke-width": 1.5 + (14 * nodes.rows[node]) / nodes.rows[0],
    });
  }
  byId("canvas").style.cssText = `width:${width}px;height:${height}px`;
  byId("canvas").replaceChildren(fresh);
  byId("unfold").disabled = !folded().length || drawn.length + 2 * folded().length > MOST_DRAWN;
  byId("fold").disabled = drawn.length === 1;
}

// Redraws, keeping the keyboard's focus and, as far as scrolling allows, the node's place on screen.
function change(node, control, action) {
  const before = byId(`node-${node}`).offsetTop - byId("window").scrollTop;
  action();
  draw();
  byId("window").scrollTop = byId(`node-${node}`).offsetTop - before;
  byId(`node-${node}`).querySelector(control).focus({ preventScroll: true });
}

function select(node) {
  selected = node;
  const shares = [...nodes.bar[node]].sort((a, b) => b[1] - a[1]);
  const outcome = names.length
    ? shares.map(([position, share]) => `${names[position]} ${(100 * share).toFixed(1)}%`).join(", ")
    : `predicts ${nodes.prediction[node]}`;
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
    byId("window").scrollTo(0, byId("node-0").offsetTop - byId("window").clientHeight / 2);
  };
}

byId("unfold").onclick = redrawAfter(() => folded().forEach((node) => unfolded.add(node)));
byId("fold").onclick = redrawAfter(() => {
  const deepest = drawn.reduce((most, node) => Math.max(most, depth[node]), 0);
  unfolded = new Set(drawn.filter((node) => unfolded.has(node) && depth[node] < deepest - 1));
});
byId("reset").onclick = redrawAfter(() => (unfolded = new Set(nodes.open)));

const body = document.querySelector("#rules tbody"), byScore = [...body.rows];
let rules = byScore, mostRules = RULES_AT_FIRST;

function listRules() {
  const wanted = byId("search").value.toLowerCase();
  let matches = 0;
  for (const row of rules) {
    const match = !wanted || row.cells[1].textContent.toLowerCase().includes(wanted);
    row.hidden = !match || ++matches > mostRules;
  }
  byId("listed").textContent = `Showing ${whole(Math.min(matches, mostRules))} of ${whole(matches)}.`;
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
body.onclick = (event) => {
  if (event.target.tagName !== "A") return;
  event.preventDefault();
  const leaf = Number(event.target.textContent);
  pathTo(parent[leaf]).forEach((node) => unfolded.add(node));
  select(leaf);
  draw();
  byId(`node-${leaf}`).scrollIntoView({ block: "center", inline: "center" });
};

draw();
listRules();
