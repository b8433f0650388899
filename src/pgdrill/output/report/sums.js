// The cost of several calls together, as a search and the lists of functions show it.

const MIN_MARKED_SHARE = 0.5;
const WHOLE_CHANGE_TOLERANCE = 0.1;

// These two return the part of a call that is summed. Outside a differential tree, `before` and `strength` are 0.
const totalOf = (node) => ({ node, before: node.base, after: node.total, strength: node.strength });
const selfOf = (node) => ({ node, before: node.baseSelf, after: node.self, strength: node.selfStrength });

const largerSide = (part) => Math.max(part.before, part.after);

// `functionChange` is the change of the one function that all parts belong to, if that change is beyond the noise.
function sumOf(parts, functionChange = 0) {
  const before = parts.reduce((sum, part) => sum + part.before, 0);
  const after = parts.reduce((sum, part) => sum + part.after, 0);
  const change = after - before;
  const largest = parts.reduce((best, part) => (largerSide(part) > largerSide(best) ? part : best));
  const direction = isBeyondNoise(change, parts, functionChange) ? Math.sign(change) : 0;
  return { before, after, change, direction, largest: largest.node };
}

// The page cannot test a sum, but pgdrill has tested each function and each call. A sum is beyond the noise if it is
// all of such a function's change, or if such calls make up most of it and the other calls do not cancel them out.
function isBeyondNoise(change, parts, functionChange) {
  if (functionChange && Math.abs(change / functionChange - 1) <= WHOLE_CHANGE_TOLERANCE) return true;
  const marked = parts.filter((part) => part.strength * change > 0);
  const share = marked.reduce((sum, part) => sum + part.after - part.before, 0) / change;
  return share >= MIN_MARKED_SHARE && share <= 1 / MIN_MARKED_SHARE;
}
