// Two lists beside the tree: functions by their own cost, and the callers of one.

const MAX_LIST_ROWS = 12;

function sumByName(nodes, nameOf) {
  const sums = new Map();
  for (const node of nodes) {
    const sum = sums.get(nameOf(node)) ?? { total: 0, self: 0, widest: node };
    sum.total += node.total;
    sum.self += node.self;
    if (node.total > sum.widest.total) sum.widest = node;
    sums.set(nameOf(node), sum);
  }
  return [...sums];
}

function drawList(id, tree, entries, costKey, targetOf) {
  const rows = entries
    .filter(([, sum]) => sum[costKey])
    .sort(([, a], [, b]) => b[costKey] - a[costKey])
    .slice(0, MAX_LIST_ROWS)
    .map(([name, sum]) => {
      const button = element("button", "", name);
      button.dataset.node = targetOf(sum.widest).index;
      const [row, cell] = [element("tr"), element("td")];
      cell.append(button);
      row.append(element("td", "number", tree.cost(sum[costKey])), cell);
      return row;
    });
  byId(id).replaceChildren(...rows);
}

function drawOwnCosts(tree, top, unit) {
  byId("own-title").textContent = `Own cost under ${top.name}, in ${unit}`;
  const functions = walk(top, () => true).filter(isFunction);
  drawList("own-rows", tree, sumByName(functions, (node) => node.name), "self", (node) => node);
}

// Only the outermost calls are summed, so that recursion counts once.
function drawCallers(tree, selected, unit) {
  byId("callers").hidden = !isFunction(selected);
  if (!isFunction(selected)) return;
  byId("callers-title").textContent = `Callers of ${selected.name}, in ${unit}`;
  const isSelected = (node) => isFunction(node) && node.name === selected.name;
  const calls = walk(tree.root, (node) => !isSelected(node)).filter(isSelected);
  drawList("callers-rows", tree, sumByName(calls, (node) => node.parent.name), "total", (node) => node.parent);
}
