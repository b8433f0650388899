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
    this.sampleCost = packed.sampleCost; // what one sample stands for, or 0 if nothing was sampled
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

  // Return how far the sum of these costs may be off by the chance in sampling: two standard deviations.
  margin(...costs) {
    return 2 * Math.sqrt(this.sampleCost * costs.reduce((sum, cost) => sum + cost, 0));
  }

  cost(value) {
    return figure(value, this.margin(value));
  }

  share(value) {
    const margin = this.margin(value * Math.max(0, 1 - value / this.root.total)) / this.root.total;
    return percent(value / this.root.total, margin);
  }

  // Return a cost before and after, and the change, to the same decimal place, but no cost rounded to 0.
  change(before, after) {
    const margin = this.margin(before, after);
    return [...[before, after].map((cost) => figure(cost, Math.min(margin, cost))), signed(after - before, margin)];
  }

  describe(node) {
    if (!this.sides) {
      const share = `${this.share(node.total)} of ${this.root.name}`;
      return `${node.name}: ${this.cost(node.total)} ${this.unit}, ${share}; self ${this.cost(node.self)}`;
    }
    const noise = node.strength ? "" : ", within noise";
    const [before, after, change] = this.change(node.base, node.total);
    return `${node.name}: ${change} ${this.unit}${noise} (${this.sides[0]} ${before}, ${this.sides[1]} ${after})`;
  }

  headings() {
    return this.sides ? [...this.sides, "change", "self change"] : [`% of ${this.root.name}`, "total", "self"];
  }

  cells(node) {
    if (!this.sides) return [this.share(node.total), this.cost(node.total), this.cost(node.self)];
    const [before, after, change] = this.change(node.base, node.total);
    return [before, after, node.strength ? change : `(${change})`, this.change(node.baseSelf, node.self).at(-1)];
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

// Given a margin, round to its first digit. Never show more than three significant digits, or whole numbers.
function figure(value, margin = 0) {
  if (margin && value) {
    const decimals = Math.min(-Math.floor(Math.log10(margin)), Math.max(0, 2 - Math.floor(Math.log10(value))));
    const rounded = Math.round(value * 10 ** decimals) / 10 ** decimals;
    return rounded && decimals > 0 ? rounded.toFixed(decimals) : grouped.format(rounded);
  }
  if (value === 0 || value >= 99.95) return grouped.format(value);
  if (value < 0.001) return "<0.001";
  return value < 0.1 ? value.toFixed(3) : value.toPrecision(3);
}

function signed(value, margin) {
  const size = figure(Math.abs(value), margin);
  if (size === "0") return size;
  return value < 0 ? `-${size}` : `+${size}`;
}

function percent(share, margin = 0) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${(share * 100).toFixed(margin >= 0.01 ? 0 : 1)}%`;
}
