// Unpack, walk and describe a call tree that views.py packed. Stacks can be thousands deep, so nothing recurses.

const KERNEL_MARK = " [k]";

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

class Tree {
  // The root is missing when nothing was recorded for the role.
  constructor(packed, role) {
    this.title = role === "all" ? packed.title : `Role ${role} of ${packed.title}`;
    this.unit = packed.unit;
    this.offCpu = packed.offCpu;
    this.sides = packed.sides; // the two builds' names, in a differential tree
    this.sampleCosts = packed.sampleCosts; // what one sample stands for on each side, or 0 if nothing was sampled
    this.changedFunctions = new Map(Object.entries(packed.changedFunctions)); // changes beyond the noise, by label
    this.trunk = packed.trunk; // the functions that are left out where they lead to PostgresMain
    this.nodes = []; // Each node comes before its callees, which are in order of width.
    const path = [];
    for (const [depth, nameIndex, total, self, ...differential] of packed.nodes) {
      // A strength runs from -1 to 1, and is 0 within the noise.
      const [base = 0, baseSelf = 0, width = total, strength = 0, selfStrength = 0] = differential;
      const [name, kernel] = packed.names[nameIndex];
      const label = kernel ? name + KERNEL_MARK : name; // The kernel and a library can use the same name.
      const parent = path[depth - 1];
      const figures = { total, self, base, baseSelf, width, strength, selfStrength };
      const node = { name, kernel, label, depth, parent, children: [], ...figures };
      node.index = this.nodes.push(node) - 1;
      node.left = parent ? parent.nextChildLeft : 0;
      node.nextChildLeft = node.left;
      if (parent) {
        parent.children.push(node);
        parent.nextChildLeft += width;
      }
      path[depth] = node;
    }
    this.labels = new Set(this.nodes.filter(isFunction).map((node) => node.label));
    this.root = role === "all" ? this.nodes[0] : this.nodes[0].children.find((node) => node.name === role);
    if (this.root) this.root.parent = undefined;
  }

  // Return the node for which an element was drawn, or the one for its nearest ancestor.
  nodeAt(target) {
    return this.nodes[target.closest("[data-node]")?.dataset.node];
  }

  cost(value) {
    return sampledFigure(value, this.nodes[0].total, this.sampleCosts[0]);
  }

  share(value) {
    const share = value / this.root.total;
    const margin = 2 * Math.sqrt(this.sampleCosts[0] * value * Math.max(0, 1 - share));
    return percent(share, margin / this.root.total);
  }

  // Return a cost before and after, and the change, to the same decimal place, but no cost rounded to 0.
  change(before, after) {
    const [sampleBefore, sampleAfter] = this.sampleCosts;
    const deviation = Math.sqrt(before * sampleBefore + after * sampleAfter);
    const margin = sampleBefore && sampleAfter ? Math.max(2 * deviation, sampleBefore, sampleAfter) : 0;
    return [...[before, after].map((cost) => figure(cost, Math.min(margin, cost))), signed(after - before, margin)];
  }

  describeCost(cost) {
    return `${this.cost(cost)} ${this.unit}, ${this.share(cost)} of ${this.root.name}`;
  }

  describeChange(costBefore, costAfter, remark) {
    const [before, after, change] = this.change(costBefore, costAfter);
    return `${change} ${this.unit}${remark} (${this.sides[0]} ${before}, ${this.sides[1]} ${after})`;
  }

  describe(node) {
    if (!this.sides) return `${node.label}: ${this.describeCost(node.total)}; self ${this.cost(node.self)}`;
    return `${node.label}: ${this.describeChange(node.base, node.total, node.strength ? "" : ", within noise")}`;
  }

  headings() {
    return this.sides ? [...this.sides, "change", "self change"] : [`% of ${this.root.name}`, "total", "self"];
  }

  cells(node) {
    if (!this.sides) return [this.share(node.total), this.cost(node.total), this.cost(node.self)];
    const [before, after, change] = this.change(node.base, node.total);
    const selfChange = this.change(node.baseSelf, node.self).at(-1);
    return [before, after, bracketNoise(change, node.strength), bracketNoise(selfChange, node.selfStrength)];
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
function walk(top, enter = () => true) {
  const nodes = [];
  const pending = [top];
  while (pending.length) {
    const node = pending.pop();
    nodes.push(node);
    if (enter(node)) for (const child of node.children.toReversed()) pending.push(child);
  }
  return nodes;
}

// Return the matches that lie in no other match. Their sum counts recursion once.
const outermost = (top, matches) => walk(top, (node) => !matches(node)).filter(matches);

const widestFirst = (nodes) => nodes.toSorted((a, b) => b.width - a.width);
