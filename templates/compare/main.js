// compare.html: what changed between two runs.

import { start } from "../page/shell.js";
import { findingsView, settingsView } from "./context.js";
import { markersView } from "./markers.js";
import { operatorsView } from "./operators.js";
import { summaryView } from "./summary.js";

start([
  { id: "summary", label: "compare.tab.summary", render: summaryView },
  { id: "markers", label: "compare.tab.markers", render: markersView },
  { id: "operators", label: "compare.tab.operators", render: operatorsView },
  { id: "findings", label: "compare.tab.findings", render: findingsView },
  { id: "settings", label: "compare.tab.settings", render: settingsView },
]);
