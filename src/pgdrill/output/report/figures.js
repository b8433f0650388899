// Numbers as text, rounded as the terminal's tables round them.

const wholeNumbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

// Given a margin, round to its first digit. Never show more than three significant digits, or whole numbers.
function figure(value, margin = 0) {
  if (margin && value) {
    const decimals = Math.min(-Math.floor(Math.log10(margin)), Math.max(0, 2 - Math.floor(Math.log10(value))));
    const rounded = Math.round(value * 10 ** decimals) / 10 ** decimals;
    return rounded && decimals > 0 ? rounded.toFixed(decimals) : wholeNumbers.format(rounded);
  }
  if (value === 0 || value >= 99.95) return wholeNumbers.format(value);
  if (value < 0.001) return "<0.001";
  return value < 0.1 ? value.toFixed(3) : value.toPrecision(3);
}

// Return a part of a sampled profile. Its margin is two standard deviations, and at least one sample.
function sampledFigure(cost, wholeCost, sampleCost) {
  const variance = sampleCost * cost * Math.max(0, 1 - cost / wholeCost);
  return figure(cost, Math.max(2 * Math.sqrt(variance), sampleCost));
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

// A direction is negative for a cost that fell, positive for one that rose, and 0 within the noise.
function byDirection(direction, ifLess, ifSame, ifMore) {
  if (!direction) return ifSame;
  return direction < 0 ? ifLess : ifMore;
}

const bracketNoise = (change, direction) => (direction || change === "0" ? change : `(${change})`);
const changeClass = (direction) => byDirection(direction, "fell", "muted", "rose");
