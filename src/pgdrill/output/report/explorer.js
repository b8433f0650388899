// The flame graph and the drill-down table. They share one zoom, selection and search, kept in the URL.

const FRAME_HEIGHT = 18;
const MIN_EXPANDED_SHARE = 0.1; // Rows this large start expanded, down to the kernel.
const MIN_COPIED_SHARE = 0.005; // Smaller rows are left out of the copied text.
const CHOICES = ["scenario", "build", "role", "kind"];

class Explorer {
  constructor(views) {
    this.views = views;
    this.tree = null;
    this.latestLoad = 0;
    this.listen();
  }

  // The URL

  async open(params) {
    for (const key of CHOICES) {
      const select = byId(key);
      const value = params.get(key);
      if ([...select.options].some((option) => option.value === value)) select.value = value;
      else if (value) announce(`This report has no ${key} ${value}`);
    }
    byId("search").value = params.get("search") ?? "";
    await this.load(params.get("zoom")?.split(";") ?? []);
    this.shownUrl = this.url();
  }

  zoomPath() {
    return this.tree ? pathTo(this.top).slice(1).map((node) => node.name) : [];
  }

  url() {
    const params = new URLSearchParams(CHOICES.map((key) => [key, byId(key).value]));
    if (this.zoomPath().length) params.set("zoom", this.zoomPath().join(";"));
    if (byId("search").value) params.set("search", byId("search").value);
    return new URL(`#stacks?${params}`, location.href).href;
  }

  saveInHistory(method = "pushState") {
    // A link in the header leaves a URL that does not say what was showing. Store that, so that Back can restore it.
    if (!location.hash.startsWith("#stacks?")) history.replaceState(this.shownUrl, "");
    this.shownUrl = this.url();
    if (this.shownUrl !== location.href) history[method](null, "", this.shownUrl);
  }

  // Choosing a view

  async load(zoomPath) {
    const matchesChoices = (view, keys) => keys.every((key) => view[key] === byId(key).value);
    const findView = (...keys) => this.views.find((view) => matchesChoices(view, keys));
    let view = findView("scenario", "build", "kind");
    // The baseline has no difference from itself, so asking for one shows the next build's.
    if (!view && byId("kind").value.endsWith("diff")) view = findView("scenario", "kind");
    if (view && view.build !== byId("build").value) {
      announce(`${byId("build").value} is the baseline, so this shows ${view.build} against it`);
      byId("build").value = view.build;
    }
    const thisLoad = ++this.latestLoad;
    const data = view?.packed ? await unpack(view.packed) : null;
    const isCpuView = (other) => other.kind === "cpu" && matchesChoices(other, ["scenario", "build"]);
    const sourceView = view?.kind === "cpu-diff" ? this.views.find(isCpuView) : view;
    const listings = sourceView?.source ? await unpack(sourceView.source) : null;
    if (thisLoad !== this.latestLoad) return; // The user chose another view meanwhile.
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
    const whyEmpty = data ? "No stack was recorded for this role." : (view?.missing ?? "Not measured.");
    byId("view-title").textContent = this.tree?.title ?? whyEmpty;
    if (!this.tree) return;
    byId("headings").replaceChildren(...this.tree.headings().map((text) => element("th", "number", text)));
    byId("headings").append(element("th", "", "function"));
    this.zoom(this.tree.find(zoomPath));
  }

  zoom(top) {
    this.top = this.selected = top;
    const entersKernel = (node) => node !== top && !node.kernel && node.children[0]?.kernel;
    const leadsToChange = (node) => node.children.some((child) => child.strength);
    const isLarge = (node) => node.width >= top.width * MIN_EXPANDED_SHARE;
    const startsExpanded = (node) => (isLarge(node) || leadsToChange(node)) && !entersKernel(node);
    this.expanded = new Set(walk(top, startsExpanded).filter(startsExpanded));
    byId("flame").scrollTop = byId("rows-box").scrollTop = 0;
    this.drawTrail();
    drawOwnCosts(this.tree, top, this.listedUnit());
    this.search();
  }

  listedUnit() {
    return this.tree.sides ? `${this.tree.unit} on ${this.tree.sides[1]}` : this.tree.unit;
  }

  navigate(node, keepSelected) {
    this.zoom(node);
    if (keepSelected) this.select(keepSelected);
    this.saveInHistory();
  }

  select(node) {
    this.selected = node;
    const closed = pathTo(node.parent).filter((caller) => caller.depth >= this.top.depth && !this.expanded.has(caller));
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
    this.hits = walk(this.top, (node) => !this.matches(node)).filter(this.matches);
    this.hits.sort((a, b) => b.width - a.width);
    const sum = (key) => this.hits.reduce((total, node) => total + node[key], 0);
    const { sides, unit, root } = this.tree;
    const [before, after] = sides ? this.tree.change(sum("base"), sum("total")) : [];
    const cost = sides
      ? `${sides[0]} ${before}, ${sides[1]} ${after} ${unit}`
      : `${this.tree.cost(sum("total"))} ${unit}, ${this.tree.share(sum("total"))} of ${root.name}`;
    const scope = this.top === root ? "" : ` under ${this.top.name}`;
    const result = this.hits.length ? `Matched${scope}: ${cost}` : `No match${scope}`;
    byId("found").textContent = text ? result : "";
    this.drawFlame();
    this.drawRows();
  }

  // Drawing

  drawChanges(changes) {
    const buttons = changes.map(([name, change]) => {
      const button = element("button", "", `${name} `);
      button.append(element("b", change.startsWith("+") ? "slower" : "faster", change));
      button.addEventListener("click", () => {
        byId("search").value = name;
        this.navigate(this.tree.root);
        this.select(this.hits.find((node) => node.name === name) ?? this.hits[0]);
      });
      return button;
    });
    byId("changes").replaceChildren(...(buttons.length ? ["Changed most:", ...buttons] : []));
  }

  drawTrail() {
    const steps = pathTo(this.top).flatMap((node) => {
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
    setChildren(byId("frames"), this.frames.values());
  }

  colour(node) {
    if (this.tree.sides) return byDirection(node, "less", "plain", "more");
    if (!isFunction(node)) return "plain";
    return (node.kernel ? "kernel" : "user") + (node.name.length % 2 ? " shade" : "");
  }

  drawRows() {
    const focused = byId("rows").contains(document.activeElement);
    this.rows = new Map(walk(this.top, (node) => this.expanded.has(node)).map((node) => [node, this.row(node)]));
    setChildren(byId("rows"), this.rows.values());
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
    drawCallers(this.tree, this.selected, this.listedUnit());
    drawSource(this.tree, this.listings, this.selected.name, `${this.tree.unit} on ${byId("build").value}`);
  }

  // Return the rows that are showing, as plain text for an email.
  text() {
    const name = (node) => " ".repeat(node.depth - this.top.depth) + node.name + (node.kernel ? " [k]" : "");
    const head = [...this.tree.headings(), "function"];
    const matters = (node) => node.width >= this.top.width * MIN_COPIED_SHARE || node.strength || this.matches(node);
    const kept = [...this.rows.keys()].filter((node) => matters(node) || this.expanded.has(node));
    const body = kept.map((node) => [...this.tree.cells(node), name(node)]);
    const last = head.length - 1;
    const widths = head.map((title, i) => body.reduce((max, row) => Math.max(max, row[i].length), title.length));
    const line = (row) => row.map((cell, i) => (i < last ? cell.padStart(widths[i]) : cell)).join("  ");
    const rule = widths.map((width) => "-".repeat(Math.min(width, 40)));
    const notes = [...byId("view-warnings").children].map((warning) => `Warning: ${warning.textContent}`);
    if (this.tree.sides) notes.unshift("A change in brackets is within noise.");
    if (kept.length < this.rows.size) notes.push(`Rows under ${percent(MIN_COPIED_SHARE)} of the first are left out.`);
    notes.push(...[...byId("view-notes").children].map((note) => note.textContent));
    const wrap = (text) => text.replace(/(.{1,78})(?: |$)/g, "$1\n").trimEnd();
    return [wrap(this.tree.title), "", ...[head, rule, ...body].map(line), "", ...notes.map(wrap)].join("\n").trimEnd() + "\n";
  }

  // Input

  flameKey(key) {
    const node = this.selected;
    const siblings = node === this.top ? [node] : node.parent.children;
    const position = siblings.indexOf(node);
    const moves = {
      ArrowUp: node === this.top ? null : node.parent,
      ArrowDown: node.children[0],
      ArrowLeft: siblings[position - 1],
      ArrowRight: siblings[position + 1],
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
    const position = rows.indexOf(node);
    const moves = {
      ArrowUp: rows[position - 1],
      ArrowDown: rows[position + 1],
      ArrowLeft: node === this.top ? null : node.parent,
      ArrowRight: node.children[0],
      Home: rows[0],
      End: rows.at(-1),
    };
    if (moves[key]) this.select(moves[key]);
    return key in moves;
  }

  zoomKey(key) {
    if (key === "Enter") this.navigate(this.selected);
    else if (key === "Backspace") this.navigate(this.top.parent ?? this.top, this.selected);
    else if (key === "Escape") this.navigate(this.tree.root, this.selected);
    else return false;
    return true;
  }

  listen() {
    const onNode = (id, type, handle) =>
      byId(id).addEventListener(type, (event) => {
        const node = this.tree.nodes[event.target.closest("[data-node]")?.dataset.node];
        if (node) handle(node, event);
      });
    const onKey = (id, handle) =>
      byId(id).addEventListener("keydown", (event) => {
        if (event.altKey || event.ctrlKey || event.metaKey) return;
        if (handle(event.key) || this.zoomKey(event.key)) event.preventDefault();
      });

    for (const key of CHOICES) {
      byId(key).addEventListener("change", () => this.load(this.zoomPath()).then(() => this.saveInHistory()));
    }
    onNode("trail", "click", (node) => {
      this.navigate(node);
      byId("flame").focus({ preventScroll: true });
    });
    onNode("frames", "click", (node, event) => {
      // By the second click of two, another frame is under the pointer.
      if (event.detail < 2) this.navigate(node === this.top ? (node.parent ?? node) : node);
    });
    onNode("lists", "click", (node) => {
      if (pathTo(node).includes(this.top)) this.select(node);
      else this.navigate(this.tree.root, node);
    });
    onNode("frames", "mouseover", (node) => (byId("detail").textContent = this.tree.describe(node)));
    byId("frames").addEventListener("mouseleave", () => this.markSelected());
    onNode("rows", "click", (node, event) => {
      if (event.target.matches(".twist")) this.toggle(node);
      this.select(node);
    });
    onNode("rows", "dblclick", (node, event) => {
      if (!event.target.matches(".twist")) this.navigate(node);
    });
    onKey("flame", (key) => this.flameKey(key));
    onKey("rows", (key) => this.tableKey(key));

    byId("search").addEventListener("input", () => {
      if (this.tree) this.search();
      this.saveInHistory("replaceState");
    });
    byId("search").addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || !this.tree || !this.hits.length) return;
      this.select(this.hits[(this.hits.indexOf(this.selected) + 1) % this.hits.length]);
    });
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target.matches("input")) return;
      event.preventDefault();
      byId("search").focus();
    });
    byId("copy-tree").addEventListener("click", () => copy(this.text()));
    byId("copy-link").addEventListener("click", () => copy(this.url()));
    addEventListener("resize", () => {
      if (!this.tree) return;
      this.drawFlame();
      this.markSelected();
    });
  }
}

function byDirection(node, ifLess, ifSame, ifMore) {
  if (!node.strength) return ifSame;
  return node.strength < 0 ? ifLess : ifMore;
}

const arrow = (node) => byDirection(node, "\u25bc", "", "\u25b2");

// Spreading the children into replaceChildren would overflow the stack on a very large tree.
function setChildren(parent, children) {
  const fragment = new DocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}

// Scroll an item into view within its box alone. scrollIntoView would move the page too.
function reveal(item, box, headerHeight) {
  if (!item) return;
  const top = item.getBoundingClientRect().top - box.getBoundingClientRect().top;
  box.scrollTop += Math.min(0, top - headerHeight) + Math.max(0, top + item.offsetHeight + 4 - box.clientHeight);
}

if (byId("views")) {
  const explorer = new Explorer(JSON.parse(byId("views").textContent));
  const defaults = new URLSearchParams(CHOICES.map((key) => [key, byId(key).value]));
  const openUrl = async (fallback) => {
    const query = location.hash.match(/^#stacks\?(.*)/)?.[1];
    if (query) {
      await explorer.open(new URLSearchParams(query));
      byId("stacks").scrollIntoView();
    } else if (fallback) {
      await explorer.open(fallback);
    }
  };
  addEventListener("popstate", ({ state }) => {
    if (state) openUrl(new URLSearchParams(state.split("#stacks?")[1]));
    else openUrl(location.hash ? null : defaults);
  });
  openUrl(defaults);
}
