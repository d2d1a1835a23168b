// Putting data into the plots that plots.py builds.

import { $, get } from "./page.js";

const plots = []; // each with its id, its Bokeh document, and the data that it shows

export async function embedPlots() {
  for (const [id, item] of Object.entries(await get("plots"))) {
    await Bokeh.embed.embed_item(item);
    plots.push({ id, models: Bokeh.documents.at(-1), drawn: "" });
  }
}

export function draw(sources, span) {
  const { past, fan, progress } = sources;
  const ratios = known(progress.ratio), samples = known([progress.samples[0] ?? []]);
  const observed = [past.y, past.setpoint, fan.mean];
  const ranges = {
    forecast: { x: [-span, fan.x.length + 1], y: extent(observed, [fan.low95, fan.high95]) },
    hindsight: { x: [-span, 2], y: extent([past.y, past.mean], [past.low, past.high]) },
    actions: { x: [-span, 2], y: extent([past.u, past.command]) },
    progress: {
      x: [samples[0] ?? 0, (samples.at(-1) ?? 0) + 1],
      y: [Math.min(0.5, ...ratios) / 1.3, Math.max(1, ...ratios) * 1.3],
    },
  };
  for (const plot of plots) {
    const find = (name) => plot.models.get_model_by_name(name);
    const shown = Object.entries(sources).filter(([name]) => find(name));
    const data = JSON.stringify([span, shown]);
    if (data === plot.drawn || $(plot.id).offsetParent === null) continue;
    plot.drawn = data;
    for (const [axis, [start, end]] of Object.entries(ranges[plot.id])) find(axis).setv({ start, end });
    for (const [name, columns] of shown) {
      const pairs = Object.entries(columns).map(([key, column]) => [key, withNaN(column)]);
      find(name).data = Object.fromEntries(pairs);
    }
  }
}

// The range of these columns. Bands widen it only so far, as a new model's are very wide.
function extent(columns, bands = []) {
  const values = known(columns), edges = known(bands);
  if (!values.length) return [0, 1];
  let low = Math.min(...values), high = Math.max(...values);
  const spread = Math.max(high - low, 1e-4 * Math.abs(high)) || 1;
  low = Math.max(low - spread, Math.min(low, ...edges));
  high = Math.min(high + spread, Math.max(high, ...edges));
  const margin = 0.08 * Math.max(high - low, spread);
  return [low - margin, high + margin];
}

const known = (columns) => columns.flat().filter((value) => value !== null);

// JSON has no NaN, which is what breaks a line in Bokeh.
const withNaN = (value) => (Array.isArray(value) ? value.map(withNaN) : value ?? NaN);
