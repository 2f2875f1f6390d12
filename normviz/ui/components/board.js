// Shows a Board (normviz/figures/board.py) to its reader. It computes no result: every number,
// colour and sentence comes from Python. Text goes in through textContent, so it is never markup.

function write(caption, text) {
  caption.replaceChildren();
  for (const line of text.split("\n")) {
    const row = add(caption, "div");
    line.split("**").forEach((part, i) => add(row, i % 2 ? "b" : "span", {}, part));
  }
}

function download(svg, name, format) {
  const copy = svg.cloneNode(true);
  const style = getComputedStyle(svg);
  const paper = style.getPropertyValue("--st-background-color");
  copy.setAttribute("style", `color:${style.color};background:${paper};font-family:sans-serif`);
  const source = new XMLSerializer().serializeToString(copy);
  const href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(source)}`;
  const save = (to) => Object.assign(document.createElement("a"), { href: to, download: `${name}.${format}` }).click();
  if (format === "svg") return save(href);
  const image = Object.assign(new Image(), { src: href });
  image.onload = () => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 2 * image.width, height: 2 * image.height });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    save(canvas.toDataURL());
  };
}

// The cell or step in view is kept after the address's #, which never goes to the server.
const recall = (key) => new URLSearchParams(location.hash.slice(1)).get(key);
function remember(key, value) {
  const kept = new URLSearchParams(location.hash.slice(1));
  value === null ? kept.delete(key) : kept.set(key, value);
  history.replaceState(history.state, "", location.pathname + location.search + (kept.size ? `#${kept}` : ""));
}

// A cell's or a step's number means the same only on a board that is laid out the same.
const layoutOf = ({ grids, frames, listing }) =>
  JSON.stringify([grids.map((grid) => [grid.shape, grid.across, grid.down]), frames.length, listing]);
const layouts = (window.normvizLayouts ??= new Map()); // of each board that this page has shown

class Drawing {
  constructor(root, board, { key, alt, pace, typed }, sendTyped) {
    Object.assign(this, { root, board, key, pace });
    board.numbered = board.texts.some(Boolean);
    board.grids.forEach((grid, i) => (grid.numbered = board.texts.slice(grid.first, board.grids[i + 1]?.first).some(Boolean)));
    if (!typed) delete board.typeable;
    this.pointable = Object.keys(board.points).map(Number);
    this.restore();
    this.scroller = add(root, "div", { class: "scroller" });
    this.svg = add(this.scroller, "svg", { fill: "currentColor", role: "img", "aria-label": alt });
    this.bar = add(root, "div", { class: "bar" });
    if (board.frames.length) this.addStepper();
    this.pointable = [...new Set([...this.pointable, ...(board.typeable ?? [])])];
    if (this.pointable.length) this.addPointing();
    if (board.typeable) this.typing = new Typing(this, typed, sendTyped);
    this.scrollHint = add(this.bar, "span", { class: "hint" }, "Scroll sideways for the rest");
    const saves = add(this.bar, "span", { class: "saves" });
    for (const format of ["svg", "png"]) {
      const label = { class: "save", "aria-label": `Download as ${format.toUpperCase()}` };
      add(saves, "button", label, format.toUpperCase()).onclick = () => download(this.svg, key, format);
    }
    this.caption = add(root, "div", { class: "caption", role: "status" });
    const lines = board.views.reduce((most, v) => Math.max(most, v.text && v.text.split("\n").length), 0);
    this.caption.style.minHeight = `${lines * 1.55}em`;
    this.caption.hidden = !lines;
    if (board.listing) this.addListing(board.listing);
    this.watcher = new ResizeObserver(() => this.draw());
    this.watcher.observe(root);
    this.followLink = () => (this.restore(), this.show());
    addEventListener("hashchange", this.followLink);
    this.draw();
  }

  restore() {
    const { frames, points, cell, frame = 0 } = this.board;
    const [place, layout] = [`${location.pathname}#${this.key}`, layoutOf(this.board)];
    this.continues = (layouts.get(place) ?? layout) === layout;
    if (!this.continues) remember(this.key, null);
    layouts.set(place, layout);
    const kept = parseInt(recall(this.key));
    this.frame = kept in frames ? kept : (frame + frames.length) % (frames.length || 1);
    this.cell = frames.length ? null : kept in points ? kept : (cell ?? this.pointable[0]);
  }

  // What the reader is doing, for the drawing that replaces this one when a number changes.
  get activity() {
    const { cell, frame, typing, scroller } = this;
    const focused = this.root.getRootNode().activeElement === this.svg;
    return { cell, frame, focused, scroll: scroller.scrollLeft, typingAt: typing?.field && typing.id, draft: typing?.field?.value };
  }

  resume({ cell, frame, focused, scroll, typingAt, draft }) {
    if (focused) this.svg.focus({ preventScroll: true });
    if (!this.continues) return;
    this.frame = frame;
    if (this.pointable.includes(cell)) this.cell = cell;
    this.show();
    this.scroller.scrollLeft = scroll;
    if (draft !== undefined) this.typing?.open(typingAt, draft);
  }

  draw() {
    const room = this.root.clientWidth;
    if (!room || room === this.room) return;
    this.room = room;
    const { boxes, height, right } = arrange(this.board.grids, room - 4, this.board.numbered);
    const width = Math.max(room, Math.round(right + 4));
    this.scrollHint.hidden = width === room;
    const size = { width, height: height + 6, viewBox: `-2 0 ${width} ${height + 6}` };
    for (const [name, value] of Object.entries(size)) this.svg.setAttribute(name, value);
    this.svg.replaceChildren();
    this.cells = this.board.grids.flatMap((grid, i) => {
      drawLabels(this.svg, grid, boxes[i]);
      return drawCells(this.svg, grid, boxes[i], this.board);
    });
    this.layer = add(this.svg, "g", { "pointer-events": "none", fill: "none" });
    this.show();
  }

  show() {
    const { board, cells, layer } = this;
    if (!cells) return;
    const view = board.views[board.points[this.cell] ?? board.frames[this.frame]] ?? { text: "" };
    const [lit, strong, hidden] = [view.lit, view.strong, view.hidden].map((index) => {
      const [runs, set] = [board.sets[index] ?? [], new Set()];
      for (let i = 0; i < runs.length; i += 2) for (let id = runs[i]; id < runs[i + 1]; id++) set.add(id);
      return set;
    });
    const instead = new Map((view.values ?? []).map(([id, ...look]) => [id, look]));
    for (const cell of cells) {
      const { id } = cell;
      const [fill, text] = hidden.has(id) ? ["#8b919c", ""] : (instead.get(id) ?? [board.fills[id], board.texts[id]]);
      paint(cell, fill, text, hidden.has(id) || ("lit" in view && !lit.has(id) && !strong.has(id) && id !== this.cell));
    }
    layer.replaceChildren();
    for (const id of board.grids.flatMap((grid) => grid.marked)) {
      const { x, y, width, height } = cells[id].shape;
      const within = cells[id].inset * 2; // so that an outline does not cover it
      const ring = { x: x + within, y: y + within, width: width - 2 * within, height: height - 2 * within };
      add(layer, "rect", { ...ring, rx: within, stroke: board.bad, "stroke-width": 2.5 });
    }
    drawOutline(layer, [...strong].map((id) => cells[id]), 2);
    if (this.cell != null) drawOutline(layer, [cells[this.cell]], 3);
    drawArrows(layer, view.arrows ?? [], cells);
    write(this.caption, view.text);
    if (this.slider) {
      this.slider.value = this.frame;
      this.counter.textContent = `${this.frame + 1} / ${board.frames.length}`;
    }
    this.lines?.forEach((row, i) => {
      const on = i + board.listing.first === view.line;
      row.classList.toggle("on", on);
      if (on) row.parentNode.scrollTop = row.offsetTop - row.parentNode.clientHeight / 2 + 10;
    });
  }

  // Browsers limit how often the address may change, so wait until the reader rests.
  keep(value) {
    clearTimeout(this.keeping);
    this.keeping = setTimeout(() => remember(this.key, value), 250);
  }

  pointAt(id) {
    if (id === this.cell || (id !== null && !this.pointable.includes(id))) return;
    this.cell = id;
    this.show();
    if (!this.board.frames.length) this.keep(id);
  }

  addPointing() {
    const { svg } = this;
    const stepped = this.board.frames.length;
    const pointing = stepped ? "or point at an element" : "Point at an element, or use the arrow keys";
    const typing = "Click an input and type over it";
    const points = Object.keys(this.board.points).length;
    add(this.bar, "span", { class: "hint" }, [points && pointing, this.board.typeable && typing].filter(Boolean).join(". "));
    svg.setAttribute("tabindex", 0);
    svg.setAttribute("role", "application");
    svg.onpointermove = svg.onpointerdown = ({ target }) => this.pointAt(Number(target.parentNode.dataset?.cell));
    if (stepped) svg.onblur = svg.onpointerleave = (event) => event.pointerType === "touch" || this.pointAt(null);
    svg.onkeydown = (event) => {
      const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
      if (!way) return;
      event.preventDefault();
      this.pointAt(this.cell === null ? this.pointable[0] : this.neighbour(...way));
      this.cells[this.cell].node.scrollIntoView({ block: "nearest", inline: "nearest" });
    };
  }

  // The nearest cell in that direction, much preferring one in the same row or column.
  neighbour(dx, dy) {
    const from = this.cells[this.cell];
    let [best, least] = [this.cell, Infinity];
    for (const { id, x, y } of this.pointable.map((i) => this.cells[i])) {
      const ahead = (x - from.x) * dx + (y - from.y) * dy;
      const cost = ahead + 8 * Math.abs((x - from.x) * dy + (y - from.y) * dx);
      if (ahead > 1 && cost < least) [best, least] = [id, cost];
    }
    return best;
  }

  goTo(frame) {
    this.frame = Math.max(0, Math.min(frame, this.board.frames.length - 1));
    this.cell = null;
    this.show();
    this.keep(this.frame);
  }

  addStepper() {
    const last = this.board.frames.length - 1;
    const button = (label, text) => add(this.bar, "button", { "aria-label": label }, text);
    const [play, back, next] = [button("Play", "Play"), button("Step back", "‹"), button("Step forward", "›")];
    play.className = "play";
    const playing = (on) => {
      clearInterval(this.timer);
      const tick = () => (this.goTo(this.frame + 1), this.frame === last && playing(false));
      this.timer = on ? setInterval(tick, this.pace) : null;
      play.textContent = play.ariaLabel = on ? "Pause" : "Play";
    };
    const byHand = (frame) => (playing(false), this.goTo(frame));
    play.onclick = () => (!this.timer && this.frame === last && this.goTo(0), playing(!this.timer));
    back.onclick = () => byHand(this.frame - 1);
    next.onclick = () => byHand(this.frame + 1);
    this.slider = add(this.bar, "input", { type: "range", min: 0, max: last, "aria-label": "Step" });
    this.slider.oninput = () => byHand(Number(this.slider.value));
    this.counter = add(this.bar, "span", { class: "counter" });
  }

  addListing({ title, lines, first }) {
    add(this.root, "div", { class: "file" }, title);
    const listing = add(this.root, "pre", { tabindex: 0, "aria-label": title });
    this.lines = lines.map((line, i) => add(listing, "div", { "data-line": first + i }, line));
  }

  close() {
    clearInterval(this.timer);
    clearTimeout(this.keeping);
    this.watcher.disconnect();
    removeEventListener("hashchange", this.followLink);
    this.typing?.close();
    this.root.remove();
  }
}

export default function ({ parentElement, data, setTriggerValue }) {
  const old = parentElement.drawing?.root.isConnected ? parentElement.drawing : null;
  const source = data.board + JSON.stringify(data.typed);
  if (old?.source === source) return () => old.close();
  const activity = old?.activity;
  parentElement.drawing?.close();
  const root = add(parentElement, "div", { class: "board", "data-board": data.key });
  const drawing = new Drawing(root, JSON.parse(data.board), data, (changes) => setTriggerValue("typed", changes));
  if (activity) drawing.resume(activity);
  parentElement.drawing = Object.assign(drawing, { source });
  return () => drawing.close();
}
