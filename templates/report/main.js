// report.html. A view is offered only if the run has something for it.

import { data } from "../page/data.js";
import { start } from "../page/shell.js";
import { balance } from "./balance.js";
import { byMarker } from "./by_marker.js";
import { byStep } from "./by_step.js";
import { configuration } from "./configuration.js";
import { heatMap } from "./heat_map.js";
import { overview } from "./overview.js";
import { training } from "./training.js";
import { tree } from "./tree.js";

const timed = data.names.length > 0;
const views = [
  { id: "overview", label: "report.overview", render: overview },
  timed && { id: "step", label: "report.by_step", render: byStep, needsBlocks: true },
  timed && { id: "marker", label: "report.by_marker", render: byMarker, needsBlocks: true },
  timed && { id: "heat", label: "report.heat", render: heatMap, needsBlocks: true },
  data.roles.length > 0 && { id: "balance", label: "report.balance", render: balance, needsBlocks: true },
  timed && { id: "tree", label: "report.tree", render: tree },
  data.training && { id: "training", label: "report.training", render: training },
  { id: "configuration", label: "report.configuration", render: configuration },
];
start(views.filter(Boolean));
