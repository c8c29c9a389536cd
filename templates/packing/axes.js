// Axes that the packing charts share.

/** A logarithmic axis with plain numbers at powers of two; plotly's own ticks crowd or abbreviate. */
export function doublingAxis(least, most) {
  const [low, high] = [Math.floor(Math.log2(least)), Math.ceil(Math.log2(most))];
  const stride = Math.max(1, Math.ceil((high - low) / 7));
  const tickvals = [];
  for (let power = low; power <= high; power += stride) tickvals.push(2 ** power);
  return { type: "log", tickvals, tickformat: ",d" };
}
