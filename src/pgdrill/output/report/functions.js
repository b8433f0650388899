// Two lists under the tree: functions by their own cost, and the callers of one.

const MAX_LIST_ROWS = 12;

// Return a row for each label that has a cost on either side. `changeOf` is as `functionChange` is to sumOf.
function sumByLabel(parts, labelOf, changeOf) {
  const withCost = parts.filter(largerSide);
  const groups = Map.groupBy(withCost, (part) => labelOf(part.node));
  return [...groups].map(([label, group]) => ({ label, ...sumOf(group, changeOf(label)) }));
}

function figureCells(tree, sum) {
  if (!tree.sides) return [element("td", "number", tree.cost(sum.after))];
  const [before, after, change] = tree.change(sum.before, sum.after);
  const changeCell = element("td", `number ${changeClass(sum.direction)}`, bracketNoise(change, sum.direction));
  return [element("td", "number", before), element("td", "number", after), changeCell];
}

function listRow(tree, sum, name) {
  const [row, cell] = [element("tr"), element("td")];
  cell.append(name);
  row.append(...figureCells(tree, sum), cell);
  return row;
}

// The rows that do not fit are summed in a last one, so that the list adds up.
function drawList(id, tree, title, sums, targetOf) {
  byId(`${id}-title`).textContent = `${title}, in ${tree.unit}`;
  const headings = tree.sides ? [...tree.sides, "change"].map((text) => element("th", "number", text)) : [];
  byId(`${id}-headings`).replaceChildren(...headings, ...(tree.sides ? [element("th", "", "function")] : []));
  const rows = sums.slice(0, MAX_LIST_ROWS).map((sum) => {
    const button = element("button", "", sum.label);
    button.dataset.node = targetOf(sum.largest).index;
    return listRow(tree, sum, button);
  });
  const others = sums.slice(MAX_LIST_ROWS);
  if (others.length) {
    const rest = sumOf(others.map((sum) => ({ ...sum, strength: sum.direction })));
    rows.push(listRow(tree, rest, element("span", "muted", `${others.length} more`)));
  }
  byId(`${id}-rows`).replaceChildren(...rows);
}

// Every sleep ends in the kernel's scheduler. So off the CPU, the kernel counts as the function that entered it.
function sleeperOf(node, top) {
  while (node.kernel && node !== top && isFunction(node.parent)) node = node.parent;
  return node;
}

function drawOwnCosts(tree, top) {
  const ownerOf = (node) => (tree.offCpu ? sleeperOf(node, top) : node);
  const parts = walk(top).filter(isFunction).map(selfOf);
  const sums = sumByLabel(parts, (node) => ownerOf(node).label, (label) => tree.changedFunctions.get(label)?.own);
  // Outside a differential tree, the change is from 0, so this orders by cost.
  sums.sort((a, b) => Math.abs(b.direction) - Math.abs(a.direction) || Math.abs(b.change) - Math.abs(a.change));
  const title = tree.offCpu ? "Functions that sleep" : tree.sides ? "Changes in own cost" : "Own cost";
  drawList("own", tree, `${title} under ${top.name}`, sums, ownerOf);
}

function drawCallers(tree, selected) {
  byId("callers").hidden = !isFunction(selected);
  if (!isFunction(selected)) return;
  const calls = outermost(tree.root, (node) => isFunction(node) && node.label === selected.label);
  const functionChange = tree.changedFunctions.get(selected.label)?.total;
  const sums = sumByLabel(calls.map(totalOf), (node) => node.parent.label, () => functionChange);
  sums.sort((a, b) => largerSide(b) - largerSide(a));
  const scope = tree.root.depth ? `role ${tree.root.name}` : "all roles";
  drawList("callers", tree, `Callers of ${selected.label} in ${scope}`, sums, (node) => node.parent);
}
