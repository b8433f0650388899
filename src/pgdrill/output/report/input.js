// Connect the mouse, the keyboard and the browser's history to the explorer, and start it.

function listenToControls(explorer) {
  for (const key of CHOICES) byId(key).addEventListener("change", () => explorer.followChoices());
  byId("copy-tree").addEventListener("click", () => copy(drillDownText(explorer.table, explorer.view)));
  byId("copy-link").addEventListener("click", () => copy(explorer.address()));
  let width = innerWidth;
  addEventListener("resize", () => {
    if (explorer.tree && innerWidth !== width) explorer.fitWidth();
    width = innerWidth;
  });
}

function listenToSearch(explorer) {
  const box = byId("search");
  const onButton = (id, handle) =>
    byId(id).addEventListener("click", ({ target }) => {
      if (target.closest("button")) handle(target.closest("button"));
    });
  const goToFirstMatchInAll = () => {
    explorer.zoom(explorer.tree.root);
    explorer.goTo(explorer.search.hits[0] ?? explorer.top);
  };

  box.addEventListener("input", () => explorer.followSearch());
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !explorer.tree || !explorer.search.hits.length) return;
    const { hits } = explorer.search;
    explorer.select(hits[(hits.indexOf(explorer.selected) + 1) % hits.length]);
    explorer.table.scrollPageToSelected();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input[type=search]")) return;
    event.preventDefault();
    box.focus();
    box.select();
  });
  onButton("suggestions", (button) => {
    box.value = button.textContent;
    explorer.followSearch();
    box.focus();
  });
  onButton("changes", (button) => {
    box.value = button.dataset.query;
    goToFirstMatchInAll();
  });
  onButton("search-all", goToFirstMatchInAll);
}

function listenToPointer(explorer) {
  const onNode = (id, type, handle) =>
    byId(id).addEventListener(type, (event) => {
      const node = explorer.tree.nodeAt(event.target);
      if (node) handle(node, event);
    });
  // By the second click of two, something else is under the pointer.
  const onFirstClick = (id, handle) =>
    onNode(id, "click", (node, event) => {
      if (event.detail < 2) handle(node);
    });
  const zoomInFlame = (node) => {
    explorer.zoom(node);
    explorer.flame.focus();
  };

  onFirstClick("trail", zoomInFlame);
  onFirstClick("frames", (node) => zoomInFlame(node === explorer.top ? (node.parent ?? node) : node));
  onFirstClick("lists", (node) => explorer.goTo(node));
  // The second press of a double click would take the focus away from where the first click put it.
  for (const id of ["trail", "lists"]) {
    byId(id).addEventListener("mousedown", (event) => {
      if (event.detail > 1 && !event.target.closest("h3, .number")) event.preventDefault();
    });
  }
  onNode("frames", "mouseover", (node) => explorer.drawDetail(node));
  byId("frames").addEventListener("mouseleave", () => {
    if (explorer.tree) explorer.drawDetail(explorer.selected);
  });
  onNode("rows", "click", (node, event) => {
    if (event.target.matches(".twist")) explorer.toggle(node);
    else explorer.select(node);
  });
  onNode("rows", "dblclick", (node, event) => {
    if (!event.target.matches(".twist")) explorer.zoom(node);
  });
}

function listenToKeys(explorer) {
  // Each of these returns whether the key has a meaning.
  const move = (key, part) => {
    const moves = part.moves(explorer.selected);
    if (moves[key]) explorer.select(moves[key]);
    return key in moves;
  };
  const zoom = (key) => {
    const { top, selected, tree } = explorer;
    const tops = { Enter: selected, Backspace: top.parent ?? top, Escape: tree.root };
    if (tops[key]) explorer.zoom(tops[key], selected);
    return key in tops;
  };
  const toggle = (key) => {
    const toggles = explorer.table.togglesOn(key, explorer.selected);
    if (toggles) explorer.toggle(explorer.selected);
    return toggles;
  };
  const onKey = (id, handle) =>
    byId(id).addEventListener("keydown", (event) => {
      if (!(event.altKey || event.ctrlKey || event.metaKey) && handle(event.key)) event.preventDefault();
    });

  onKey("flame", (key) => move(key, explorer.flame) || zoom(key));
  onKey("rows", (key) => {
    const hasMeaning = toggle(key) || move(key, explorer.table) || zoom(key);
    if (hasMeaning) explorer.table.scrollPageToSelected();
    return hasMeaning;
  });
}

function listenToHistory(explorer) {
  addEventListener("popstate", async ({ state }) => {
    const linked = parametersOf(location.href);
    if (!linked && !state && location.hash) return; // This is a link to another section.
    const [addressBefore, focusBefore] = [explorer.shownAddress, document.activeElement];
    await explorer.open(linked ?? (state ? parametersOf(state) : new URLSearchParams()));
    const { top, bottom } = byId("stacks").getBoundingClientRect();
    if (linked && (bottom < 0 || top > innerHeight)) byId("stacks").scrollIntoView();
    const hasRedrawnFocus = !focusBefore.isConnected || explorer.shownAddress !== addressBefore;
    const focused = document.activeElement;
    if (hasRedrawnFocus && (focused === document.body || !focused.checkVisibility())) {
      byId(explorer.tree ? "flame" : "kind").focus({ preventScroll: true });
    }
  });
}

async function startExplorer() {
  const explorer = new Explorer(JSON.parse(byId("views").textContent));
  listenToControls(explorer);
  listenToSearch(explorer);
  listenToPointer(explorer);
  listenToKeys(explorer);
  listenToHistory(explorer);
  const linked = parametersOf(location.href);
  await explorer.open(linked ?? new URLSearchParams());
  if (linked) byId("stacks").scrollIntoView();
}

if (byId("views")) startExplorer();
