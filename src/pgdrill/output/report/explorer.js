// The flame graph and the drill-down table. They share one zoom, selection and search, kept in the address.

const FRAME_HEIGHT = 18;
const OPEN_SHARE = 0.1; // rows this large start expanded, down to the kernel
const COPIED_SHARE = 0.005;
const CHOICES = ["scenario", "build", "role", "kind"];

class Explorer {
  constructor(views) {
    this.views = views;
    this.tree = null;
    this.loads = 0;
    this.listen();
  }

  // The address

  async open(address) {
    for (const key of CHOICES) {
      const select = byId(key);
      const wanted = address.get(key);
      if ([...select.options].some((option) => option.value === wanted)) select.value = wanted;
      else if (wanted) announce(`This report has no ${key} ${wanted}`);
    }
    byId("search").value = address.get("search") ?? "";
    await this.load(address.get("zoom")?.split(";") ?? []);
    this.shown = this.address();
  }

  zoomPath() {
    return this.tree ? lineage(this.top).slice(1).map((node) => node.name) : [];
  }

  address() {
    const address = new URLSearchParams(CHOICES.map((key) => [key, byId(key).value]));
    if (this.zoomPath().length) address.set("zoom", this.zoomPath().join(";"));
    if (byId("search").value) address.set("search", byId("search").value);
    return new URL(`#stacks?${address}`, location.href).href;
  }

  remember(how = "pushState") {
    // An address such as a link in the header leaves does not say what was showing, so Back could not restore it.
    if (!location.hash.startsWith("#stacks?")) history.replaceState(this.shown, "");
    this.shown = this.address();
    if (this.shown !== location.href) history[how](null, "", this.shown);
  }

  // Choosing a view

  async load(zoomPath) {
    const chosen = (view, keys) => keys.every((key) => view[key] === byId(key).value);
    // The baseline has no difference from itself, so asking for one shows the next build's.
    const view =
      this.views.find((one) => chosen(one, ["scenario", "build", "kind"])) ??
      (byId("kind").value.endsWith("diff") ? this.views.find((one) => chosen(one, ["scenario", "kind"])) : null);
    if (view && view.build !== byId("build").value) {
      announce(`${byId("build").value} is the baseline, so this shows ${view.build} against it`);
      byId("build").value = view.build;
    }
    const turn = ++this.loads;
    const data = view?.packed ? await unpack(view.packed) : null;
    const plain = view?.kind === "cpu-diff" ? this.views.find((one) => chosen(one, ["scenario", "build"]) && one.kind === "cpu") : view;
    const listings = plain?.source ? await unpack(plain.source) : null;
    if (turn !== this.loads) return;
    this.listings = listings;
    byId("source").hidden = true;

    const tree = data && new Tree(data, byId("role").value);
    this.tree = tree?.root ? tree : null;
    byId("view-notes").replaceChildren(...(view?.notes ?? []).map((text) => element("p", "note", text)));
    byId("view-warnings").replaceChildren(...(view?.warnings ?? []).map((text) => element("p", "notice warning", text)));
    this.drawChanges(this.tree && byId("role").value === "all" ? view.changes : []);
    byId("viewer").hidden = byId("lists").hidden = byId("copy-tree").disabled = !this.tree;
    byId("key").hidden = !this.tree || Boolean(this.tree.sides);
    byId("diff-key").hidden = !this.tree?.sides;
    byId("found").textContent = "";
    const absent = data ? "No stack was recorded for this role." : (view?.missing ?? "Not measured.");
    byId("view-title").textContent = this.tree?.title ?? absent;
    if (!this.tree) return;
    byId("headings").replaceChildren(...this.tree.headings().map((text) => element("th", "number", text)));
    byId("headings").append(element("th", "", "function"));
    this.zoom(this.tree.find(zoomPath));
  }

  zoom(node) {
    this.top = this.selected = node;
    const entersKernel = (one) => one !== node && !node.kernel && one.children[0]?.kernel;
    const leadsToChange = (one) => one.children.some((child) => child.strength);
    const opens = (one) => (one.width >= node.width * OPEN_SHARE || leadsToChange(one)) && !entersKernel(one);
    this.expanded = new Set(walk(node, opens).filter(opens));
    byId("flame").scrollTop = byId("rows-box").scrollTop = 0;
    this.drawTrail();
    drawOwnCosts(node, this.listedUnit());
    this.search();
  }

  listedUnit() {
    return this.tree.sides ? `${this.tree.unit} on ${this.tree.sides[1]}` : this.tree.unit;
  }

  zoomAndRemember(node, keepSelected) {
    this.zoom(node);
    if (keepSelected) this.select(keepSelected);
    this.remember();
  }

  select(node) {
    this.selected = node;
    const closed = lineage(node.parent).filter((one) => one.depth >= this.top.depth && !this.expanded.has(one));
    for (const caller of closed) this.expanded.add(caller);
    if (closed.length) this.drawRows();
    else this.markSelected();
    reveal(this.frames.get(node), byId("flame"), 0);
    reveal(this.rows.get(node), byId("rows-box"), byId("headings").offsetHeight);
    this.rows.get(node)?.querySelector(".name").scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  toggle(node) {
    if (!this.expanded.delete(node)) this.expanded.add(node);
    this.selected = node;
    this.drawRows();
  }

  search() {
    const text = byId("search").value.toLowerCase().trim().replace(/(?<=.)(\(\)|[_ ]\[k\])$/, "");
    this.matches = (node) => text !== "" && isFunction(node) && node.name.toLowerCase().includes(text);
    // Outermost matches only, so that recursion counts once.
    this.found = walk(this.top, (node) => !this.matches(node)).filter(this.matches);
    this.found.sort((a, b) => b.width - a.width);
    const sum = (key) => this.found.reduce((total, node) => total + node[key], 0);
    const { sides, unit, root } = this.tree;
    const cost = sides
      ? `${sides[0]} ${figure(sum("base"))}, ${sides[1]} ${figure(sum("total"))} ${unit}`
      : `${figure(sum("total"))} ${unit}, ${percent(sum("total") / root.total)} of ${root.name}`;
    const scope = this.top === root ? "" : ` under ${this.top.name}`;
    byId("found").textContent = !text ? "" : this.found.length ? `Matched${scope}: ${cost}` : `No match${scope}`;
    this.drawFlame();
    this.drawRows();
  }

  // Drawing

  drawChanges(changes) {
    const buttons = changes.map(([name, change]) => {
      const button = element("button", "", `${name} `);
      button.append(element("b", change > 0 ? "slower" : "faster", signed(change)));
      button.addEventListener("click", () => {
        byId("search").value = name;
        this.zoomAndRemember(this.tree.root);
        this.select(this.found.find((node) => node.name === name) ?? this.found[0]);
      });
      return button;
    });
    byId("changes").replaceChildren(...(buttons.length ? ["Changed most:", ...buttons] : []));
  }

  drawTrail() {
    const steps = lineage(this.top).flatMap((node) => {
      const button = element("button", "", node.name);
      button.dataset.node = node.index;
      return node.parent ? ["\u203a", button] : [button];
    });
    byId("trail").replaceChildren(...steps);
    byId("trail").scrollLeft = byId("trail").scrollWidth;
  }

  drawFlame() {
    const { top } = this;
    const pixels = byId("frames").clientWidth / top.width;
    const visible = (node) => node.width * pixels >= 1;
    this.frames = new Map();
    let depth = 0;
    for (const node of walk(top, visible).filter(visible)) {
      const frame = element("div", `frame ${this.colour(node)}`, node.width * pixels > 24 ? arrow(node) + node.name : "");
      frame.classList.toggle("match", this.matches(node));
      frame.dataset.node = node.index;
      frame.style.left = `${((node.left - top.left) / top.width) * 100}%`;
      frame.style.width = `${(node.width / top.width) * 100}%`;
      frame.style.top = `${(node.depth - top.depth) * FRAME_HEIGHT}px`;
      if (node.strength) frame.style.setProperty("--strength", `${45 + 55 * Math.abs(node.strength)}%`);
      this.frames.set(node, frame);
      depth = Math.max(depth, node.depth - top.depth + 1);
    }
    byId("frames").style.height = `${depth * FRAME_HEIGHT}px`;
    fill(byId("frames"), this.frames.values());
  }

  colour(node) {
    if (this.tree.sides) return byDirection(node, "less", "plain", "more");
    if (!isFunction(node)) return "plain";
    return (node.kernel ? "kernel" : "user") + (node.name.length % 2 ? " shade" : "");
  }

  drawRows() {
    const focused = byId("rows").contains(document.activeElement);
    this.rows = new Map(walk(this.top, (node) => this.expanded.has(node)).map((node) => [node, this.row(node)]));
    fill(byId("rows"), this.rows.values());
    this.markSelected(focused);
  }

  row(node) {
    const row = element("tr", this.matches(node) ? "match" : "");
    const level = node.depth - this.top.depth;
    row.dataset.node = node.index;
    row.ariaLevel = level + 1;
    if (node.children.length) row.ariaExpanded = this.expanded.has(node);
    const cells = this.tree.cells(node).map((text) => element("td", "number", text));
    if (this.tree.sides) {
      cells[2].classList.add(byDirection(node, "faster", "unclear", "slower"));
    } else {
      cells[0].classList.add("share");
      cells[0].style.setProperty("--share", `${(node.total / this.tree.root.total) * 100}%`);
    }
    const name = element("td");
    name.style.setProperty("--level", level);
    name.append(element("span", "twist"), element("span", "name", node.name));
    if (node.kernel) name.append(element("span", "muted", " [k]"));
    row.append(...cells, name);
    return row;
  }

  markSelected(focus = byId("rows").contains(document.activeElement)) {
    byId("frames").querySelector(".selected")?.classList.remove("selected");
    this.frames.get(this.selected)?.classList.add("selected");
    for (const [node, row] of this.rows) {
      row.ariaSelected = node === this.selected;
      row.tabIndex = node === this.selected ? 0 : -1;
    }
    if (focus) this.rows.get(this.selected).focus({ preventScroll: true });
    byId("detail").textContent = this.tree.describe(this.selected);
    drawCallers(this.tree.root, this.selected, this.listedUnit());
    drawSource(this.listings, this.selected.name, `${this.tree.unit} on ${byId("build").value}`);
  }

  // The rows that are showing, as plain text for an email.
  text() {
    const name = (node) => " ".repeat(node.depth - this.top.depth) + node.name + (node.kernel ? " [k]" : "");
    const head = [...this.tree.headings(), "function"];
    const matters = (node) => node.width >= this.top.width * COPIED_SHARE || node.strength || this.matches(node);
    const kept = [...this.rows.keys()].filter((node) => matters(node) || this.expanded.has(node));
    const body = kept.map((node) => [...this.tree.cells(node), name(node)]);
    const last = head.length - 1;
    const widths = head.map((title, i) => body.reduce((most, row) => Math.max(most, row[i].length), title.length));
    const line = (row) => row.map((cell, i) => (i < last ? cell.padStart(widths[i]) : cell)).join("  ");
    const rule = widths.map((width) => "-".repeat(Math.min(width, 40)));
    const notes = [...byId("view-warnings").children].map((warning) => `Warning: ${warning.textContent}`);
    if (this.tree.sides) notes.unshift("A change in brackets is within noise.");
    if (kept.length < this.rows.size) notes.push(`Rows under ${percent(COPIED_SHARE)} of the first are left out.`);
    notes.push(...[...byId("view-notes").children].map((note) => note.textContent));
    const wrap = (text) => text.replace(/(.{1,78})(?: |$)/g, "$1\n").trimEnd();
    return [wrap(this.tree.title), "", ...[head, rule, ...body].map(line), "", ...notes.map(wrap)].join("\n").trimEnd() + "\n";
  }

  // Input

  flameKey(key) {
    const node = this.selected;
    const siblings = node === this.top ? [node] : node.parent.children;
    const place = siblings.indexOf(node);
    const moves = {
      ArrowUp: node === this.top ? null : node.parent,
      ArrowDown: node.children[0],
      ArrowLeft: siblings[place - 1],
      ArrowRight: siblings[place + 1],
      Home: this.top,
    };
    if (moves[key]) this.select(moves[key]);
    return key in moves;
  }

  tableKey(key) {
    const node = this.selected;
    const open = node.children.length > 0 && this.expanded.has(node);
    if (key === " " || key === (open ? "ArrowLeft" : "ArrowRight")) {
      this.toggle(node);
      return true;
    }
    const rows = [...this.rows.keys()];
    const place = rows.indexOf(node);
    const moves = {
      ArrowUp: rows[place - 1],
      ArrowDown: rows[place + 1],
      ArrowLeft: node === this.top ? null : node.parent,
      ArrowRight: node.children[0],
      Home: rows[0],
      End: rows.at(-1),
    };
    if (moves[key]) this.select(moves[key]);
    return key in moves;
  }

  zoomKey(key) {
    if (key === "Enter") this.zoomAndRemember(this.selected);
    else if (key === "Backspace") this.zoomAndRemember(this.top.parent ?? this.top, this.selected);
    else if (key === "Escape") this.zoomAndRemember(this.tree.root, this.selected);
    else return false;
    return true;
  }

  listen() {
    const onNode = (id, type, act) =>
      byId(id).addEventListener(type, (event) => {
        const node = this.tree.nodes[event.target.closest("[data-node]")?.dataset.node];
        if (node) act(node, event);
      });
    const onKey = (id, act) =>
      byId(id).addEventListener("keydown", (event) => {
        if (event.altKey || event.ctrlKey || event.metaKey) return;
        if (act(event.key) || this.zoomKey(event.key)) event.preventDefault();
      });

    for (const key of CHOICES) {
      byId(key).addEventListener("change", () => this.load(this.zoomPath()).then(() => this.remember()));
    }
    onNode("trail", "click", (node) => {
      this.zoomAndRemember(node);
      byId("flame").focus({ preventScroll: true });
    });
    onNode("frames", "click", (node, event) => {
      // By the second click of two, another frame is under the pointer.
      if (event.detail < 2) this.zoomAndRemember(node === this.top ? (node.parent ?? node) : node);
    });
    onNode("lists", "click", (node) => {
      if (lineage(node).includes(this.top)) this.select(node);
      else this.zoomAndRemember(this.tree.root, node);
    });
    onNode("frames", "mouseover", (node) => (byId("detail").textContent = this.tree.describe(node)));
    byId("frames").addEventListener("mouseleave", () => this.markSelected());
    onNode("rows", "click", (node, event) => {
      if (event.target.matches(".twist")) this.toggle(node);
      this.select(node);
    });
    onNode("rows", "dblclick", (node, event) => event.target.matches(".twist") || this.zoomAndRemember(node));
    onKey("flame", (key) => this.flameKey(key));
    onKey("rows", (key) => this.tableKey(key));

    byId("search").addEventListener("input", () => {
      if (this.tree) this.search();
      this.remember("replaceState");
    });
    byId("search").addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || !this.tree || !this.found.length) return;
      this.select(this.found[(this.found.indexOf(this.selected) + 1) % this.found.length]);
    });
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target.matches("input")) return;
      event.preventDefault();
      byId("search").focus();
    });
    byId("copy-tree").addEventListener("click", () => copy(this.text()));
    byId("copy-link").addEventListener("click", () => copy(this.address()));
    addEventListener("resize", () => {
      if (!this.tree) return;
      this.drawFlame();
      this.markSelected();
    });
  }
}

const byDirection = (node, ...choices) => choices[Math.sign(node.strength) + 1];
const arrow = (node) => byDirection(node, "\u25bc", "", "\u25b2");

function fill(parent, children) {
  const fragment = new DocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}

// Scrolls the box alone: scrollIntoView would move the page too.
function reveal(item, box, covered) {
  if (!item) return;
  const top = item.getBoundingClientRect().top - box.getBoundingClientRect().top;
  box.scrollTop += Math.min(0, top - covered) + Math.max(0, top + item.offsetHeight + 4 - box.clientHeight);
}

if (byId("views")) {
  const explorer = new Explorer(JSON.parse(byId("views").textContent));
  const start = new URLSearchParams(CHOICES.map((key) => [key, byId(key).value]));
  const follow = async (otherwise) => {
    const query = location.hash.match(/^#stacks\?(.*)/)?.[1];
    if (query) {
      await explorer.open(new URLSearchParams(query));
      byId("stacks").scrollIntoView();
    } else if (otherwise) {
      await explorer.open(otherwise);
    }
  };
  addEventListener("popstate", ({ state }) => {
    follow(state ? new URLSearchParams(state.split("#stacks?")[1]) : location.hash ? null : start);
  });
  follow(start);
}
