// Fill and scroll the boxes that hold frames and rows.

// Spreading the children into replaceChildren would overflow the stack on a very large tree.
function setChildren(parent, children) {
  const fragment = new DocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}

const offsetInBox = (item, box) => item.getBoundingClientRect().top - box.getBoundingClientRect().top;

// Scroll an item into view within its box alone. scrollIntoView would move the page too.
function reveal(item, box, headerHeight) {
  const top = offsetInBox(item, box);
  box.scrollTop += Math.min(0, top - headerHeight) + Math.max(0, top + item.offsetHeight + 4 - box.clientHeight);
}

function centre(item, box) {
  box.scrollTop += offsetInBox(item, box) - (box.clientHeight - item.offsetHeight) / 2;
}
