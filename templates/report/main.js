// report.html: its views, arranged by the reader's questions. A view is offered only if the run has something for it.

import { data } from "../page/data.js";
import { start } from "../page/shell.js";
import { balance } from "./balance.js";
import { byMarker } from "./by_marker.js";
import { byStep } from "./by_step.js";
import { communication } from "./communication.js";
import { configuration } from "./configuration.js";
import { followedNotice } from "./evidence.js";
import { heatMap } from "./heat_map.js";
import { operators } from "./operators.js";
import { overview } from "./overview.js";
import { timeline } from "./timeline.js";
import { training } from "./training.js";
import { tree } from "./tree.js";

const hasMarkers = data.names.length > 0;
const hasRanks = data.roles.length > 0;

// A view's tab is labelled `report.<label>`. With `needsBlocks` it waits for the bulk data at the file's end.
const QUESTIONS = {
  "report.question_verdict": [{ id: "overview", label: "overview", render: () => overview(offered) }],
  "report.question_time": [
    hasRanks && { id: "timeline", label: "timeline", render: timeline, needsBlocks: true },
    data.trees && { id: "tree", label: "tree", render: tree },
    data.operators && { id: "operators", label: "operators", render: operators, needsBlocks: true },
    data.communication && { id: "communication", label: "communication", render: communication },
    hasMarkers && { id: "step", label: "by_step", render: byStep, needsBlocks: true },
  ],
  "report.question_ranks": [
    hasRanks && { id: "balance", label: "balance", render: balance, needsBlocks: true },
    hasRanks && { id: "heat", label: "heat", render: heatMap, needsBlocks: true },
    hasMarkers && { id: "marker", label: "by_marker", render: byMarker, needsBlocks: true },
  ],
  "report.question_job": [
    data.training && { id: "training", label: "training", render: training },
    { id: "configuration", label: "configuration", render: configuration },
  ],
};

const views = Object.entries(QUESTIONS).flatMap(([question, answers]) =>
  answers.filter(Boolean).map((view) => ({
    ...view,
    question,
    label: `report.${view.label}`,
    render: () => [view.id !== "overview" && followedNotice(), view.render()],
  })),
);
// Without the calls' own times, the timeline only says why it is empty, so no finding leads there.
const offered = views.map(({ id }) => id).filter((id) => id !== "timeline" || !data.timeline.absent);
start(views);
