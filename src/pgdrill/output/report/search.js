// The search. Plain text matches a part of any function's name; `read()` and `vfs_read [k]` match one function.

const MAX_SUGGESTIONS = 5;
const SMALL_CALLS = "[small calls]"; // the frame into which a very large profile's tiny calls are merged

// Return the search that matches only the function with this label.
const exactQuery = (label) => (label.endsWith(KERNEL_MARK) ? label : `${label}()`);

class Search {
  constructor(query, tree, top) {
    this.query = query.trim();
    this.tree = tree;
    this.top = top;
    const [, name = "", parentheses, kernelMark] = this.query.match(/^(.+?)(\(\))?([_ ]\[k\])?$/s) ?? [];
    this.name = name;
    this.isExact = Boolean(parentheses || kernelMark);
    // As on the command line, a name without the kernel's mark means the kernel's function only if there is no other.
    const spellings = kernelMark ? [name + KERNEL_MARK] : [name, name + KERNEL_MARK, this.query];
    this.namedFunction = findLabel(tree.labels, spellings);
    this.hits = widestFirst(outermost(top, (node) => this.matches(node)));
  }

  holdsText(name) {
    return this.name !== "" && name.toLowerCase().includes(this.name.toLowerCase());
  }

  matches(node) {
    return isFunction(node) && (this.isExact ? node.label === this.namedFunction : this.holdsText(node.name));
  }

  // Return the labels of the functions under the zoom that a test accepts, the one with the widest call first.
  labels(accepts) {
    return [...new Set(widestFirst(walk(this.top).filter(accepts)).map((node) => node.label))];
  }

  summary() {
    if (!this.query) return "";
    const { tree, top } = this;
    const scope = top === tree.root ? "" : ` under ${top.name}`;
    const omitted = this.omissions();
    if (!this.hits.length) {
      const hint = /[$*^|]/.test(this.query) ? ". This is no regular expression: write read() for ^read$" : "";
      return `No match${scope}${omitted}${hint}`;
    }
    const labels = this.labels((node) => this.matches(node));
    const isOne = labels.length === 1;
    const sum = sumOf(this.hits.map(totalOf), isOne ? tree.changedFunctions.get(labels[0])?.total : 0);
    const remark = sum.direction ? "" : ", which may be noise";
    const cost = tree.sides ? tree.describeChange(sum.before, sum.after, remark) : tree.describeCost(sum.after);
    return `Matched ${isOne ? labels[0] : `${labels.length} functions`}${scope}: ${cost}${omitted}`;
  }

  // Return words for the calls that may match, but that the tree does not have.
  omissions() {
    const omitted = [];
    if (walk(this.top).some((node) => node.name === SMALL_CALLS)) omitted.push(SMALL_CALLS);
    const isInTrunk = this.tree.trunk.some((name) => (this.isExact ? name === this.name : this.holdsText(name)));
    if (isInTrunk && !isFunction(this.top)) omitted.push("the callers of PostgresMain");
    return omitted.length ? `, not counting ${omitted.join(" or ")}` : "";
  }

  // Return searches for single functions, where several functions match, or where none has the whole name.
  suggestions() {
    const labels = this.labels((node) => isFunction(node) && this.holdsText(node.name));
    const isSettled = this.isExact ? this.hits.length > 0 : labels.length === 1;
    if (isSettled) return [];
    const namedFirst = labels.toSorted((a, b) => (b === this.namedFunction) - (a === this.namedFunction));
    return namedFirst.slice(0, MAX_SUGGESTIONS).map(exactQuery);
  }

  matchesOnlyOutsideZoom() {
    return !this.hits.length && walk(this.tree.root).some((node) => this.matches(node));
  }

  draw() {
    byId("found").textContent = this.summary();
    byId("search-all").hidden = !this.matchesOnlyOutsideZoom();
    const buttons = this.suggestions().map((query) => element("button", "", query));
    byId("suggestions").replaceChildren(...(buttons.length ? ["One function:", ...buttons] : []));
  }
}

// Return the first spelling that is a label. Case is ignored only if none is a label as it was typed.
function findLabel(labels, spellings) {
  const inAnyCase = (spelling) => [...labels].find((label) => label.toLowerCase() === spelling.toLowerCase());
  return spellings.find((spelling) => labels.has(spelling)) ?? spellings.map(inAnyCase).find(Boolean);
}
