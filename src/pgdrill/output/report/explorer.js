// The state that the flame graph, the table and the lists share: the view, the zoom, the selection and the search.

class Explorer {
  constructor(views) {
    this.views = views;
    this.tree = undefined; // It stays so while the chosen view has nothing to draw.
    this.latestLoad = 0;
    // The places that the user last zoomed to and selected. They outlast a view that lacks them.
    this.wantedZoom = this.wantedSelection = undefined;
    this.zoomHasMoved = false;
  }

  // The address

  async open(params) {
    const { place, notices } = applyAddress(params);
    const baselineNotice = leaveBaseline(this.views);
    this.wantedZoom = this.wantedSelection = place;
    this.zoomHasMoved = false;
    await this.load(params.has("build") ? [...notices, baselineNotice] : notices);
    this.shownAddress = this.address();
  }

  address() {
    return addressOf(this.tree && this.top);
  }

  saveInHistory(method = "pushState") {
    // A link in the header leaves an address that does not say what was showing. Store that for Back to restore.
    if (!parametersOf(location.href)) history.replaceState(this.shownAddress, "");
    this.shownAddress = this.address();
    if (this.shownAddress !== location.href) history[method](null, "", this.shownAddress);
  }

  // The view

  async followChoices() {
    await this.load([leaveBaseline(this.views)]);
    this.saveInHistory();
  }

  async load(notices) {
    const thisLoad = ++this.latestLoad;
    const chosen = await loadChosenView(this.views);
    if (thisLoad !== this.latestLoad) return; // The user chose another view meanwhile.
    this.view = chosen.view;
    this.tree = chosen.tree;
    this.listings = chosen.listings;
    this.selected = undefined;
    drawAbout(chosen);
    if (this.tree) {
      drawNotices([...notices, this.restoreZoom()]);
    } else {
      drawNotices(notices);
      byId("source").hidden = true;
    }
  }

  // Zoom a new tree to the wanted place. Return a sentence if that is not where the zoom was.
  restoreZoom() {
    const { node: top, moved } = locate(this.tree, this.wantedZoom);
    const selection = locate(this.tree, this.wantedSelection);
    const keepsSelection = !selection.moved && pathTo(selection.node).includes(top);
    this.drawZoom(top, keepsSelection ? selection.node : top);
    const isBack = this.zoomHasMoved && !moved;
    this.zoomHasMoved = Boolean(moved);
    if (!moved) this.wantedZoom = placeOf(top);
    return isBack ? `The zoom is back at ${top.name}.` : moved;
  }

  // What the user does within a view

  zoom(top, selected = top) {
    this.wantedZoom = placeOf(top);
    this.wantedSelection = placeOf(selected);
    this.zoomHasMoved = false;
    drawNotices([]);
    this.drawZoom(top, selected);
    this.saveInHistory();
  }

  select(node) {
    this.wantedSelection = placeOf(node);
    this.keepingRowFocus(() => this.drawSelection(node));
    this.reveal(node);
  }

  // Select a node that a list or a button names, and focus its row. Zoom out if it lies outside the zoom.
  goTo(node) {
    if (pathTo(node).includes(this.top)) this.select(node);
    else this.zoom(this.tree.root, node);
    this.table.focus();
    this.table.scrollPageToSelected();
  }

  toggle(node) {
    this.keepingRowFocus(() => {
      this.table.toggle(node);
      this.select(node);
    });
  }

  followSearch() {
    if (this.tree) this.drawSearch(this.selected);
    this.saveInHistory("replaceState");
  }

  // Drawing

  drawZoom(top, selected) {
    this.top = top;
    this.flame = new FlameGraph(this.tree, top);
    this.table = new DrillDown(this.tree, top);
    drawOwnCosts(this.tree, top);
    this.drawSearch(selected);
    this.reveal(selected);
  }

  drawSearch(selected) {
    this.search = new Search(byId("search").value, this.tree, this.top);
    this.search.draw();
    this.keepingRowFocus(() => {
      this.flame.draw(this.search);
      this.table.draw(this.search);
      this.drawSelection(selected);
    });
  }

  drawSelection(node) {
    this.flame.mark(node);
    this.table.mark(node);
    this.drawDetail(node);
    // Drawing these again for the same node would take the focus from a caller, and scroll the source.
    if (node === this.selected) return;
    this.selected = node;
    drawCallers(this.tree, node);
    drawSource(this.listings, node);
  }

  drawDetail(node) {
    byId("detail").textContent = this.tree.describe(node);
  }

  fitWidth() {
    this.flame.draw(this.search);
    this.flame.mark(this.selected);
    showHottestLine();
  }

  reveal(node) {
    this.flame.reveal(node);
    this.table.reveal(node);
  }

  // Drawing replaces the rows. If one of them had the focus, the selected row gets it.
  keepingRowFocus(draw) {
    const hadFocus = byId("rows").contains(document.activeElement);
    draw();
    if (hadFocus) this.table.focus();
  }
}
