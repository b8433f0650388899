// One call tree, as views.py packs it: unpacking, walking and wording. Stacks can be thousands deep, so nothing recurses.

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

class Tree {
  // The root is missing when nothing was recorded for the role.
  constructor(packed, role) {
    this.title = role === "all" ? packed.title : `Role ${role} of ${packed.title}`;
    this.unit = packed.unit;
    this.sides = packed.sides; // the two builds' names, in a differential tree
    this.nodes = []; // each before its callees, which are in order of width
    const path = [];
    for (const [depth, nameIndex, total, self, base, baseSelf, width = total, strength = 0] of packed.nodes) {
      const [name, kernel] = packed.names[nameIndex];
      const parent = path[depth - 1];
      // Base, baseSelf and strength are for differential trees. Strength runs from -1 to 1, and is 0 within noise.
      const node = { name, kernel, depth, total, self, base, baseSelf, strength, width, parent, children: [] };
      node.index = this.nodes.push(node) - 1;
      node.left = parent ? parent.filled : 0;
      node.filled = node.left;
      if (parent) {
        parent.children.push(node);
        parent.filled += width;
      }
      path[depth] = node;
    }
    this.root = role === "all" ? this.nodes[0] : this.nodes[0].children.find((node) => node.name === role);
    if (this.root) this.root.parent = undefined;
  }

  // The node at a path of names below the root, or else the widest of the last name, or else as near as this tree goes.
  find(names) {
    let node = this.root;
    for (const name of names) {
      const child = node.children.find((candidate) => candidate.name === name);
      if (!child) {
        const elsewhere = walk(this.root, () => true).filter((one) => isFunction(one) && one.name === names.at(-1));
        return elsewhere.reduce((best, one) => (best === node || one.width > best.width ? one : best), node);
      }
      node = child;
    }
    return node;
  }

  describe(node) {
    if (!this.sides) {
      const share = percent(node.total / this.root.total);
      return `${node.name}: ${figure(node.total)} ${this.unit}, ${share} of ${this.root.name}; self ${figure(node.self)}`;
    }
    const noise = node.strength ? "" : ", within noise";
    const [base, other] = this.sides;
    const sides = `${base} ${figure(node.base)}, ${other} ${figure(node.total)}`;
    return `${node.name}: ${signed(node.total - node.base)} ${this.unit}${noise} (${sides})`;
  }

  headings() {
    return this.sides ? [...this.sides, "change", "self change"] : [`% of ${this.root.name}`, "total", "self"];
  }

  cells(node) {
    if (!this.sides) return [percent(node.total / this.root.total), figure(node.total), figure(node.self)];
    const change = signed(node.total - node.base);
    const marked = node.strength ? change : `(${change})`;
    return [figure(node.base), figure(node.total), marked, signed(node.self - node.baseSelf)];
  }
}

// The top and the roles are no functions.
const isFunction = (node) => node.depth >= 2;

// From the root down to the node itself.
function lineage(node) {
  const nodes = [];
  for (; node; node = node.parent) nodes.push(node);
  return nodes.reverse();
}

// `top` and what lies under it, in reading order, going only into the nodes that `enter` accepts.
function walk(top, enter) {
  const nodes = [];
  for (const pending = [top]; pending.length; ) {
    const node = pending.pop();
    nodes.push(node);
    if (enter(node)) for (const child of node.children.toReversed()) pending.push(child);
  }
  return nodes;
}

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

function figure(value) {
  if (value === 0 || value >= 99.95) return grouped.format(value);
  if (value < 0.001) return "<0.001";
  return value < 0.1 ? value.toFixed(3) : value.toPrecision(3);
}

const signed = (value) => (value > 0 ? "+" : value < 0 ? "-" : "") + figure(Math.abs(value));
const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`);
