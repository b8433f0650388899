// The table of calls under the flame graph, whose rows open and close.

const MIN_EXPANDED_SHARE = 0.1; // Rows this large start expanded, down to the kernel.

class DrillDown {
  constructor(tree, top) {
    this.tree = tree;
    this.top = top;
    const entersKernel = (node) => node !== top && !node.kernel && node.children[0]?.kernel;
    const leadsToChange = (node) => node.children.some((child) => child.strength);
    const isLarge = (node) => node.width >= top.width * MIN_EXPANDED_SHARE;
    const startsExpanded = (node) => (isLarge(node) || leadsToChange(node)) && !entersKernel(node);
    this.expanded = new Set(walk(top, startsExpanded).filter(startsExpanded));
    const headings = tree.headings().map((text) => element("th", "number", text));
    byId("headings").replaceChildren(...headings, element("th", "", "function"));
    byId("rows-box").scrollTo(0, 0);
  }

  draw(search) {
    this.search = search;
    this.rows = new Map(walk(this.top, (node) => this.expanded.has(node)).map((node) => [node, this.row(node)]));
    setChildren(byId("rows"), this.rows.values());
  }

  row(node) {
    const row = element("tr", this.search.matches(node) ? "match" : "");
    const level = node.depth - this.top.depth;
    row.dataset.node = node.index;
    row.ariaLevel = level + 1;
    if (node.children.length) row.ariaExpanded = this.expanded.has(node);
    const cells = this.tree.cells(node).map((text) => element("td", "number", text));
    if (this.tree.sides) {
      cells[2].classList.add(changeClass(node.strength));
      cells[3].classList.add(changeClass(node.selfStrength));
    } else {
      cells[0].classList.add("share");
      cells[0].style.setProperty("--share", `${(node.total / this.tree.root.total) * 100}%`);
    }
    const name = element("td");
    name.style.setProperty("--level", level);
    name.append(element("span", "twist"), element("span", "name", node.name));
    if (node.kernel) name.append(element("span", "muted", KERNEL_MARK));
    row.append(...cells, name);
    return row;
  }

  toggle(node) {
    if (!this.expanded.delete(node)) this.expanded.add(node);
    this.draw(this.search);
  }

  // Mark the selected row, and open the rows that lead to it.
  mark(selected) {
    if (!this.rows.has(selected)) {
      for (const caller of pathTo(selected.parent)) this.expanded.add(caller);
      this.draw(this.search);
    }
    this.selectedRow = this.rows.get(selected);
    for (const row of this.rows.values()) {
      row.ariaSelected = row === this.selectedRow;
      row.tabIndex = row === this.selectedRow ? 0 : -1;
    }
  }

  reveal(node) {
    reveal(this.rows.get(node), byId("rows-box"), byId("headings").offsetHeight);
  }

  // Bring the selected row into the window, even if the page has to move.
  scrollPageToSelected() {
    this.selectedRow.querySelector(".name").scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  focus() {
    this.selectedRow.focus({ preventScroll: true });
  }

  togglesOn(key, node) {
    const isOpen = node.children.length > 0 && this.expanded.has(node);
    return key === " " || key === (isOpen ? "ArrowLeft" : "ArrowRight");
  }

  // Return the node that each key leads to from this one.
  moves(node) {
    const nodes = [...this.rows.keys()];
    const position = nodes.indexOf(node);
    return {
      ArrowUp: nodes[position - 1],
      ArrowDown: nodes[position + 1],
      ArrowLeft: node === this.top ? null : node.parent,
      ArrowRight: node.children[0],
      Home: nodes[0],
      End: nodes.at(-1),
    };
  }
}
