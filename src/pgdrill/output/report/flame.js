// The flame graph, and the trail of callers above it.

const FRAME_HEIGHT = 18;
const MIN_LABELLED_PIXELS = 24;

class FlameGraph {
  constructor(tree, top) {
    this.tree = tree;
    this.top = top;
    this.frames = new Map();
    byId("flame").scrollTop = 0;
    this.drawTrail();
  }

  drawTrail() {
    const steps = pathTo(this.top).flatMap((node) => {
      const button = element("button", "", node.name);
      button.dataset.node = node.index;
      return node.parent ? ["\u203a", button] : [button];
    });
    setChildren(byId("trail"), steps);
    byId("trail").scrollLeft = byId("trail").scrollWidth;
  }

  draw(search) {
    const { top } = this;
    const pixels = byId("frames").clientWidth / top.width;
    const visible = (node) => node.width * pixels >= 1;
    this.frames.clear();
    let depth = 0;
    for (const node of walk(top, visible).filter(visible)) {
      const text = byDirection(node.strength, "\u25bc", "", "\u25b2") + node.name;
      const frame = element("div", `frame ${this.colour(node)}`, node.width * pixels > MIN_LABELLED_PIXELS ? text : "");
      frame.classList.toggle("match", search.matches(node));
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
    if (this.tree.sides) return byDirection(node.strength, "less", "plain", "more");
    if (!isFunction(node)) return "plain";
    return (node.kernel ? "kernel" : "user") + (node.name.length % 2 ? " shade" : "");
  }

  mark(selected) {
    byId("frames").querySelector(".selected")?.classList.remove("selected");
    this.frames.get(selected)?.classList.add("selected");
  }

  reveal(node) {
    if (this.frames.has(node)) reveal(this.frames.get(node), byId("flame"), 0);
  }

  focus() {
    byId("flame").focus({ preventScroll: true });
  }

  // Return the node that each key leads to from this one.
  moves(node) {
    const siblings = node === this.top ? [node] : node.parent.children;
    const position = siblings.indexOf(node);
    return {
      ArrowUp: node === this.top ? null : node.parent,
      ArrowDown: node.children[0],
      ArrowLeft: siblings[position - 1],
      ArrowRight: siblings[position + 1],
      Home: this.top,
    };
  }
}
