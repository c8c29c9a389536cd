import { data } from "../page/data.js";
import { findingCard } from "../page/finding.js";
import { start } from "../page/shell.js";
import { say } from "../page/text.js";
import { verdict } from "../page/widgets.js";

const render = () => [verdict(say(data.verdict), "info"), data.findings.map((finding) => findingCard(finding))];
start([{ id: "overview", label: "report.title", render }]);
