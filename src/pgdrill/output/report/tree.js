// Unpack, walk and describe a call tree that views.py packed. Stacks can be thousands deep, so nothing recurses.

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
    this.nodes = []; // Each node comes before its callees, which are in order of width.
    const path = [];
    for (const [depth, nameIndex, total, self, base, baseSelf, width = total, strength = 0] of packed.nodes) {
      const [name, kernel] = packed.names[nameIndex];
      const parent = path[depth - 1];
      // Base, baseSelf and strength are for differential trees. Strength runs from -1 to 1, and is 0 within noise.
      const node = { name, kernel, depth, total, self, base, baseSelf, strength, width, parent, children: [] };
      node.index = this.nodes.push(node) - 1;
      node.left = parent ? parent.nextChildLeft : 0;
      node.nextChildLeft = node.left;
      if (parent) {
        parent.children.push(node);
        parent.nextChildLeft += width;
      }
      path[depth] = node;
    }
    this.root = role === "all" ? this.nodes[0] : this.nodes[0].children.find((node) => node.name === role);
    if (this.root) this.root.parent = undefined;
  }

  // Return the node at a path of names below the root. If there is none, return the widest function that has the last
  // name, or else the deepest node on the path.
  find(names) {
    let node = this.root;
    for (const name of names) {
      const child = node.children.find((candidate) => candidate.name === name);
      if (!child) {
        const namesakes = walk(this.root, () => true).filter((other) => isFunction(other) && other.name === names.at(-1));
        return namesakes.reduce((best, other) => (best === node || other.width > best.width ? other : best), node);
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

// Depth 0 is the whole profile, and depth 1 is the roles.
const isFunction = (node) => node.depth >= 2;

// Return the nodes from the root down to this one.
function pathTo(node) {
  const nodes = [];
  for (; node; node = node.parent) nodes.push(node);
  return nodes.reverse();
}

// Return `top` and its descendants in depth-first order, entering only the nodes that `enter` accepts.
function walk(top, enter) {
  const nodes = [];
  const pending = [top];
  while (pending.length) {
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

function signed(value) {
  if (value < 0) return `-${figure(-value)}`;
  return value > 0 ? `+${figure(value)}` : "0";
}

const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`);
