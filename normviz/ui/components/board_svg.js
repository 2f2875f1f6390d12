// Laying out a board's grids, and drawing their cells, labels and arrows. board.js is joined to this.

const SVG = "http://www.w3.org/2000/svg";
const LARGEST = 48; // a cell's side in pixels
const READABLE = 27; // the least side that still holds a number
const CRAMPED = 22; // a grid of numbers would rather scroll sideways than get smaller cells
const MOST_SCROLLED = 32; // columns. A grid with more is read by its colours
const BETWEEN = 28; // pixels between grids
const TALLEST = 400; // so that a board and its caption fit a projector

function add(parent, tag, attributes = {}, text = "") {
  const inSvg = tag === "svg" || parent.namespaceURI === SVG;
  const node = inSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

const longest = (texts) => texts.reduce((most, text) => Math.max(most, text.length), 0);

// Where a grid's cells lie if each is `side` wide. Cells too thin to see keep some height.
function measure(grid, side) {
  const [D, A, R, C] = grid.shape;
  const tall = R === 1 ? Math.max(side, 14) : side;
  const left = grid.down.length ? longest(grid.down) * 7 + 10 : 0;
  const top = (grid.title ? 24 : 2) + (grid.across.length ? 18 : 0);
  const [stepX, stepY] = [(C + 0.35) * side, (R + grid.gap) * tall];
  const cells = left + (A - 1) * stepX + C * side;
  const width = Math.max(cells, grid.title.length * 7.4);
  return { side, tall, left, top, stepX, stepY, cells, width, height: top + (D - 1) * stepY + R * tall };
}

// Grids flow like words. One that is too wide by itself gets smaller cells, or scrolls.
function flow(grids, side, width) {
  let [x, y, bottom, wrapped] = [0, 0, 0, false];
  const boxes = grids.map((grid) => {
    let box = measure(grid, side);
    if (box.cells > width) box = measure(grid, (side * (width - box.left)) / (box.cells - box.left));
    const columns = grid.shape[1] * grid.shape[3];
    if (grid.numbered && box.side < CRAMPED && columns <= MOST_SCROLLED) box = measure(grid, READABLE);
    if (x && (grid.below || x + box.width > width)) {
      [x, y, wrapped] = [0, bottom + 16, wrapped || !grid.below];
    }
    Object.assign(box, { x, y });
    [x, bottom] = [x + box.width + BETWEEN, Math.max(bottom, y + box.height)];
    return box;
  });
  return { boxes, height: bottom, wrapped, right: Math.max(...boxes.map((box) => box.x + box.cells)) };
}

// The largest cells that need no extra line; failing that, the largest that fit the height.
function arrange(grids, width, numbered) {
  const least = numbered ? READABLE : 6;
  const tries = [];
  for (let side = LARGEST; side >= least; side--) tries.push(flow(grids, side, width));
  const low = tries.filter((t) => t.height <= TALLEST);
  return low.find((t) => !t.wrapped) ?? low[0] ?? tries[Math.max(tries.length - 4, 0)];
}

function drawLabels(svg, grid, box) {
  const [D, A] = grid.shape;
  const small = { "font-size": 13, opacity: 0.75 };
  add(svg, "text", { x: box.x, y: box.y + 15, "font-size": 15, "font-weight": 600 }, grid.title);
  const blockWidth = box.stepX - 0.35 * box.side;
  const room = A > 1 ? box.stepX : box.side;
  const crowding = (longest(grid.across) * 6.2 + 2) / room;
  // Names shrink to fit. Of a long run of numbers, some are left out instead.
  const named = grid.across.some((label) => isNaN(label)) && crowding < 1.5;
  const every = crowding > 1 && !named ? 2 ** Math.ceil(Math.log2(crowding * 1.3)) : 1;
  const fitted = { ...small, "font-size": named ? 13 / Math.max(crowding, 1) : 13 };
  grid.across.forEach((label, i) => {
    const x = box.x + box.left + i * room + (A > 1 ? blockWidth : box.side) / 2;
    if (i % every) return;
    add(svg, "text", { x, y: box.y + box.top - 5, "text-anchor": "middle", ...fitted }, label);
  });
  grid.down.forEach((label, i) => {
    const within = D > 1 ? i * box.stepY + (grid.shape[2] * box.tall) / 2 : (i + 0.5) * box.tall;
    const at = { x: box.x + box.left - 8, y: box.y + box.top + within + 4 };
    add(svg, "text", { ...at, "text-anchor": "end", ...small }, label);
  });
}

function drawCells(svg, grid, box, board) {
  const [D, A, R, C] = grid.shape;
  const inset = box.side > (board.numbered ? 12 : 18) ? 1 : 0;
  return Array.from({ length: D * A * R * C }, (_, i) => {
    const [c, r] = [i % C, Math.floor(i / C) % R];
    const [a, d] = [Math.floor(i / (C * R)) % A, Math.floor(i / (C * R * A))];
    const x = box.x + box.left + a * box.stepX + c * box.side + inset;
    const y = box.y + box.top + d * box.stepY + r * box.tall + inset;
    const shape = { x, y, width: box.side - 2 * inset, height: box.tall - 2 * inset, rx: 3 * inset };
    const id = grid.first + i;
    const node = add(svg, "g", { "data-cell": id });
    node.toggleAttribute("data-typeable", board.typeable?.includes(id) ?? false);
    const cell = { id, node, shape, inset, x: x + shape.width / 2, y: y + shape.height / 2 };
    cell.rect = add(node, "rect", inset ? shape : { ...shape, "shape-rendering": "crispEdges" });
    const centred = { x: cell.x, y: cell.y, "text-anchor": "middle", "dominant-baseline": "central" };
    if (box.side >= 17 && board.numbered) cell.label = add(node, "text", centred);
    return cell;
  });
}

// Dark ink on light cells and light ink on dark ones.
function inkOn(fill) {
  const [r, g, b] = [1, 3, 5].map((at) => parseInt(fill.slice(at, at + 2), 16));
  return 0.299 * r + 0.587 * g + 0.114 * b > 135 ? "#16181d" : "#ffffff";
}

function paint(cell, fill, text, faded) {
  if (cell.fill === fill && cell.text === text && cell.faded === faded) return;
  Object.assign(cell, { fill, text, faded });
  cell.node.toggleAttribute("data-lit", !faded);
  cell.rect.setAttribute("fill", fill || "transparent");
  cell.rect.setAttribute("fill-opacity", faded ? 0.22 : 1);
  cell.rect.setAttribute("stroke", !fill ? "#808080a0" : cell.inset ? "#80808038" : "none");
  cell.rect.setAttribute("stroke-dasharray", fill ? "none" : "3 3");
  if (!cell.label) return;
  const size = Math.min(16, cell.shape.width * (text.length > 1 ? 0.5 : 0.75), (cell.shape.width - 2) / (0.5 * text.length));
  cell.label.setAttribute("font-size", size.toFixed(1));
  cell.label.setAttribute("fill", fill && !faded ? inkOn(fill) : "currentColor");
  cell.label.setAttribute("opacity", faded ? 0.55 : 1);
  cell.label.textContent = text;
}

// One line around a group of cells: an edge that two of them share is left out.
function drawOutline(layer, cells, width) {
  const edges = new Set();
  for (const { shape, inset } of cells) {
    const corners = [shape.x - inset, shape.y - inset, shape.x + shape.width + inset, shape.y + shape.height + inset];
    const [x0, y0, x1, y1] = corners.map((at) => (at + 1e-4).toFixed(1));
    for (const edge of [`M${x0} ${y0}H${x1}`, `M${x0} ${y1}H${x1}`, `M${x0} ${y0}V${y1}`, `M${x1} ${y0}V${y1}`]) {
      if (!edges.delete(edge)) edges.add(edge);
    }
  }
  const line = { d: [...edges].join(""), "stroke-linecap": "round" };
  add(layer, "path", { ...line, style: "stroke: var(--st-background-color, none)", "stroke-width": width + 2 });
  add(layer, "path", { ...line, stroke: "currentColor", "stroke-width": width });
}

function drawArrows(layer, arrows, cells) {
  let path = "";
  for (const [a, b] of arrows.map((pair) => pair.map((id) => cells[id]))) {
    // From edge to edge: downward or upward if the rows differ, otherwise sideways.
    const down = Math.abs(b.y - a.y) > a.shape.height ? Math.sign(b.y - a.y) : 0;
    const side = down ? 0 : Math.sign(b.x - a.x);
    const edge = (c, sign) => [c.x + (sign * side * c.shape.width) / 2, c.y + (sign * down * c.shape.height) / 2];
    const [[x0, y0], [x1, y1]] = [edge(a, 1), edge(b, -1)];
    const angle = Math.atan2(y1 - y0, x1 - x0);
    const barb = (turn) => `${x1 - 6 * Math.cos(angle + turn)} ${y1 - 6 * Math.sin(angle + turn)}`;
    path += `M${x0} ${y0}L${x1} ${y1}` + (b.inset ? `M${barb(0.45)}L${x1} ${y1}L${barb(-0.45)}` : "");
  }
  const many = arrows.length > 64;
  const line = { "stroke-width": many ? 0.5 : 1.2, opacity: many ? 0.45 : 0.7 };
  add(layer, "path", { d: path, fill: "none", stroke: "currentColor", ...line });
}
