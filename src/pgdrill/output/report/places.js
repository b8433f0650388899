// A place names a call by its role and its path of functions, so that it can be found again in another tree.
// The top of a tree has neither.

function placeOf(node) {
  const path = pathTo(node);
  const role = node.parent ? path.find((caller) => caller.depth === 1).name : undefined;
  return { role, functions: path.filter(isFunction).map((caller) => caller.name) };
}

// Return the deepest node that lies on a path of functions, starting from a role's node.
function descend(node, functions) {
  for (const name of functions) {
    const child = node.children.find((candidate) => candidate.name === name);
    if (!child) break;
    node = child;
  }
  return node;
}

// Return the node for a place. If the tree has no such call, return the nearest one, and in `moved` a sentence why.
function locate(tree, { role, functions }) {
  const { root } = tree;
  if (!role && !functions.length) return { node: root };
  // In the tree of one role, that role takes the place of any other.
  const roles = root.depth === 1 ? [root] : root.children.filter((node) => !role || node.name === role);
  const reached = roles.map((node) => descend(node, functions));
  const deepest = widestFirst(reached).sort((a, b) => b.depth - a.depth)[0] ?? root;
  if (deepest.depth === functions.length + 1) return { node: deepest };

  const name = functions.at(-1);
  const callsIn = (top) => outermost(top, (node) => isFunction(node) && node.name === name);
  const call = widestFirst(roles.flatMap(callsIn))[0] ?? widestFirst(callsIn(root))[0];
  if (!call) {
    return { node: deepest, moved: `This view has no ${name ?? role}, so the zoom moved out to ${deepest.name}.` };
  }
  const caller = isFunction(call.parent) ? `from ${call.parent.name} ` : "";
  const target = `its widest call, ${caller}in role ${placeOf(call).role}`;
  return { node: call, moved: `This view reaches ${name} by another path, so the zoom moved to ${target}.` };
}
