// The page around the call stacks: the buttons that copy, the choice of bill, and the theme.

const byId = (id) => document.getElementById(id);

document.documentElement.classList.add("scripted");

function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

let statusTimer;
function announce(text) {
  byId("status").textContent = text;
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => (byId("status").textContent = ""), 2000);
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    announce("Copied");
  } catch {
    // Pages served over plain HTTP have no navigator.clipboard.
    const focused = document.activeElement;
    const area = document.body.appendChild(element("textarea", "", text));
    area.style.cssText = "position: fixed; top: 0; opacity: 0";
    area.select();
    announce(document.execCommand("copy") ? "Copied" : "The browser refused to copy");
    area.remove();
    focused.focus();
  }
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", () => copy(button.dataset.copy));
}

// One bill shows at a time. On a screen, each has a drop-down list of all the bills in place of its heading.
const bills = [...document.querySelectorAll("#bills .block")];
for (const [position, bill] of bills.entries()) {
  bill.hidden = position > 0;
  bill.querySelector("select")?.addEventListener("change", ({ target }) => {
    const nextBill = bills[target.selectedIndex];
    target.selectedIndex = position;
    bill.hidden = true;
    nextBill.hidden = false;
    nextBill.querySelector("select").focus();
  });
}

byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const theme = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = theme === "dark" ? "light" : "dark";
});
